version: str
built_levels: str

def can_run(level: str, /) -> bool: ...
