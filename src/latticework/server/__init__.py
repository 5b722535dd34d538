"""The HTTP server. `gate` admits clients, `routes` speaks with them, and `service` does their work.

`--help` imports this module, so it imports nothing heavy.
"""

from dataclasses import dataclass, field

from latticework.pipeline.options import NO_MODEL, option

MEGABYTE = 1_000_000


@dataclass(frozen=True, kw_only=True)
class ServerOptions:
    """Where the server listens, and what it takes."""

    host: str = option("127.0.0.1", "Any but a loopback address needs --api-key.", metavar="HOST")
    port: int = option(8000, "0 takes a free one.", min=0, max=65535, metavar="PORT")
    api_key: str | None = field(
        default=None,
        repr=False,
        metadata={
            "help": "Clients must send it. Other users can see a command, so better set the variable.",
            "metavar": "KEY",
            "envvar": "LATTICEWORK_API_KEY",
            "show_envvar": True,
        },
    )
    alignment_model: str | None = option(
        None, f"By default --model, or else those of `align`. '{NO_MODEL}' switches aligning off.", "model"
    )
    max_upload_mb: float = option(200, "Of a request's body.", min=0.001, metavar="MB")
    max_audio_seconds: float = option(7200, "Of an upload, once decoded.", min=1, metavar="SECONDS")
    max_requests: int = option(32, "Uploads under way at once.", min=1, metavar="N")
    max_streams: int = option(4, "WebSockets open at once.", min=0, metavar="N")


class Refusal(Exception):
    """A request that is not served. `param` is the field at fault, and `code` is for programs."""

    def __init__(self, status: int, message: str, param: str | None = None, code: str | None = None) -> None:
        super().__init__(message)
        self.status, self.param, self.code = status, param, code

    def document(self) -> dict[str, object]:
        """In the form of OpenAI's API."""
        kind = {429: "rate_limit_error", 500: "server_error"}.get(self.status, "invalid_request_error")
        return {"error": {"message": str(self), "type": kind, "param": self.param, "code": self.code}}
