"""`latticework serve`."""

from latticework.cli.signatures import command
from latticework.errors import needs_extra
from latticework.io.formats import CueLimits
from latticework.pipeline.transcription.options import TranscriptionOptions
from latticework.server import ServerOptions


@command
def serve(*, limits: ServerOptions, options: TranscriptionOptions, cues: CueLimits) -> None:
    """Answer apps over HTTP, as OpenAI's transcription API does."""
    with needs_extra("serve"):
        import python_multipart  # noqa: F401 (or the lack of these two would show only in a request)
        import websockets  # noqa: F401

        from latticework.server import routes

    routes.serve(options, cues, limits)


serve.no_args_is_help = False
