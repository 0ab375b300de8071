"""What the name of a text field says about its value, in whichever section it stands."""

from urllib.parse import urlsplit

from coterie.config.secrets import VARIABLE, looks_random

PASTED_SECRET = (
    "This looks like a secret. Put it in .env as NAME=value, and give only NAME in the config."
)


def text_problem(field: str, text: str) -> str | None:
    if field.endswith("_env"):
        # The value is never quoted back: it may be the secret itself.
        if not VARIABLE.fullmatch(text) or (looks_random(text) and not text.isupper()):
            return (
                "Must be the name of a variable, such as MY_KEY, with no '$'. "
                "The secret itself goes in .env."
            )
    elif field == "url" or field.endswith(("_url", "_endpoint")):
        return _url_problem(text)
    return None


def _url_problem(text: str) -> str | None:
    try:
        url = urlsplit(text)
        valid = url.scheme in ("http", "https") and bool(url.hostname) and url.port != 0
    except ValueError:
        valid = False
    if not valid or len(text.split()) != 1:
        return "Must be a URL, such as http://127.0.0.1:8080/v1."
    return PASTED_SECRET if url.password else None
