"""The keywords that stand for the command's flags."""

import re

FOR_READING = (
    *("type_field", "delimiter", "decimal", "skip_lines", "encoding", "element", "input_format"),
    *("pattern", "continues", "max_record", "sort", "sort_memory"),
)
DURATIONS = ("lateness", "max_skew", "max_ahead", "idle")
_FLAGS = (*FOR_READING, *DURATIONS, "time", "time_format", "time_unit", "zone", "until", "max_memory")
_FLAG = re.compile(rf"(?<![\w-])--({'|'.join(name.replace('_', '-') for name in _FLAGS)})(?![\w-])( (?='))?")


def in_keywords(message: str) -> str:
    """The readers' advice names the command's flags."""
    message = _FLAG.sub(lambda flag: f"{flag[1].replace('-', '_')}=", message)
    message = message.replace("--clock system", 'clock="system"').replace("as in TYPE=-", 'as in {"Payment": frame}')
    message = re.sub(r"as in (\S+)=FILE", r'as in {"\1": frame}', message)
    return message.replace("TYPE=FILE", "a dict of inputs").replace("a file's events", "their events")
