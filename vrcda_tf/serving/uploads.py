"""The one photo in a request's body: the bytes themselves, or a file in a multipart form."""

from typing import Any

import python_multipart
from python_multipart.exceptions import FormParserError

from tfrecords_tools.io.errors import UserError, require
from vrcda_tf.serving import wire

_REMEDY = "Send one photo, as `curl --data-binary @photo.jpg` or `curl -F photo=@photo.jpg` does."
_MAX_FIELDS = 100


def read_photo(body: bytes, content_type: str) -> bytes:
    """The photo's bytes, unchecked. Any Content-Type but a form's is ignored, as curl's default is wrong."""
    if content_type.lower().startswith("multipart/form-data"):
        return _from_form(body, content_type)
    require(body, f"The body is empty. {_REMEDY}")
    require(not body.startswith(b"{"), f"The body is JSON, which goes to {wire.PREDICT_PATH}. {_REMEDY}")
    return body


def _from_form(body: bytes, content_type: str) -> bytes:
    uploaded: list[Any] = []
    names: list[str] = []

    def on_file(file: Any) -> None:
        require(
            not uploaded,
            f"The form has several files. Send each in a request of its own, or all to {wire.PREDICT_PATH}.",
        )
        uploaded.append(file)

    def on_field(field: Any) -> None:
        names.append(field.field_name.decode(errors="replace"))
        require(len(names) <= _MAX_FIELDS, f"The form has over {_MAX_FIELDS} fields. {_REMEDY}")

    try:
        parser = python_multipart.create_form_parser(
            {"Content-Type": content_type.encode("latin-1")},
            on_field,
            on_file,
            {"MAX_MEMORY_FILE_SIZE": len(body)},  # Nothing goes to disk.
        )
        parser.write(body)
        parser.finalize()
    except FormParserError as error:
        raise UserError(f"The form cannot be read ({error}). {_REMEDY}") from None
    wire.refuse_decoding_options(names)
    require(uploaded, f"The form has no file. {_REMEDY}")
    return uploaded[0].file_object.getvalue()
