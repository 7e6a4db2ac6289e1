"""The port that a URL stands for."""


def port_of(scheme: str, given: int | None) -> int:
    return given or (443 if scheme == "https" else 80)
