"""Closed classes of words that decoding rules, rewards and statistics share."""

# Words after which a caption is cut short, as in "a man with a".
BAD_ENDINGS = frozenset(
    {"a", "an", "the", "his", "their", "its", "and", "or", "while", "that", "is", "are"}
    | {"of", "with", "in", "on", "at", "to", "for", "from", "into", "onto"}
    | {"在", "和", "与", "个"}
)

FULL_STOPS = frozenset(".!?。！？")

# English words that need no look at the image. Every other word is a content word.
FUNCTION_WORDS = frozenset(
    """a an the some each other another its his her their it he she they him them that who which is are has
    have be being and or but while as of in on at to for from with without by into onto through over
    under up down out off across along around behind beside between near next above against toward towards
    """.split()  # noqa: SIM905
)
