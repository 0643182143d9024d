"""The one photo in a request's body: the bytes themselves, or a file in a multipart form."""

from collections.abc import AsyncGenerator

from python_multipart.exceptions import FormParserError
from starlette.datastructures import Headers, UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser

from tfrecords_tools.io.errors import UserError, require
from vrcda_tf.serving import wire

_REMEDY = "Send one photo, as `curl --data-binary @photo.jpg` or `curl -F photo=@photo.jpg` does."


async def read_photo(body: bytes, headers: Headers) -> bytes:
    """The photo's bytes, unchecked. Any Content-Type but a form's is ignored, as curl's default is wrong."""
    if not headers.get("content-type", "").lower().startswith("multipart/form-data"):
        require(body, f"The body is empty. {_REMEDY}")
        require(not body.startswith(b"{"), f"The body is JSON, which goes to {wire.PREDICT_PATH}. {_REMEDY}")
        return body

    async def stream() -> AsyncGenerator[bytes]:
        yield body

    parser = MultiPartParser(headers, stream(), max_files=1, max_fields=100)
    parser.spool_max_size = len(body)  # Nothing goes to disk.
    try:
        form = await parser.parse()
    except (MultiPartException, FormParserError) as error:
        raise UserError(f"The form cannot be read ({error}). {_REMEDY}") from None
    wire.refuse_decoding_options(form)
    uploaded = [value for _, value in form.multi_items() if isinstance(value, UploadFile)]
    require(uploaded, f"The form has no file. {_REMEDY}")
    return await uploaded[0].read()
