"""Dashboard servers in killable child processes, forked from a process with preloaded imports."""

import multiprocessing

from tests.support.dashboard_client import TOKENS_BY_PORT

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["tests.support.preload"])


def _run_server(data_directory, port, pipe):
    from app.review import ReviewService
    from app.server.runner import Server

    server = Server(ReviewService.open_directory(data_directory), port)
    pipe.send((server.port, server.token))
    server.serve_requests()


class ServerProcess:
    def __init__(self, data_directory):
        self.data_directory, self.port = data_directory, 0

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}/"

    def start(self):
        """Start the server process. A restart listens on the same port."""
        parent_pipe, child_pipe = _CONTEXT.Pipe()
        self.process = _CONTEXT.Process(
            target=_run_server, args=[self.data_directory, self.port, child_pipe], daemon=True
        )
        self.process.start()
        child_pipe.close()
        self.port, token = parent_pipe.recv()
        TOKENS_BY_PORT[self.port] = token
        return self

    def kill(self):
        self.process.kill()
        self.process.join()

    __enter__ = start

    def __exit__(self, *_):
        self.kill()
