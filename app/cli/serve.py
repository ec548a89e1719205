"""`ebm-workbench serve`."""

import gc
from importlib import import_module
from pathlib import Path
from typing import Annotated
lazy import getpass
lazy from threading import Thread

import typer

from app.cli.dataset_options import DatasetArguments, add_dataset_options, print_outcome_status
from app.cli.paths import parse_named_path
lazy from app.auth.config import AccessConfig
lazy from app.review import Actor, CorruptFileError, ReviewService
lazy from app.review.resuming import TableArgument, resume_or_create_review
lazy from app.review.stored_tables import UnreadableTableError
lazy from app.server.runner import Server, create_listening_socket
lazy from ebm_engine.evaluation.datasets.binding import Binding
lazy from ebm_engine.evaluation.datasets.dataset import Dataset
lazy from ebm_engine.evaluation.datasets.dataset_options import apply_dataset_options


def _import_server() -> None:
    """Import the server module with garbage collection paused.

    Collections during the import would take a tenth of the startup time.
    """
    default_thresholds = gc.get_threshold()
    gc.set_threshold(1_000_000)
    import_module("app.server.runner")
    gc.freeze()
    gc.set_threshold(*default_thresholds)


def _open_review(
    service: ReviewService, model_path: Path, data: list[str], dataset_arguments: DatasetArguments
) -> str:
    """Resume or create the review of `model_path`, print how each table is read, and return the review's id."""

    def select_binding(dataset: Dataset) -> Binding:
        options = dataset_arguments.parse_options(dataset.model)
        return apply_dataset_options(dataset.model, dataset.frame, dataset.binding, options)

    tables = [TableArgument(path, name) for name, path in map(parse_named_path, data)]
    selector = select_binding if dataset_arguments.list_given_options() else None
    review_id, notice = resume_or_create_review(
        service, model_path, tables, Actor(getpass.getuser()), selector
    )
    if notice:
        typer.echo(notice, err=True)
    review = service.load_review(review_id)
    for review_dataset in review.datasets if tables else ():
        if len(review.datasets) > 1:
            typer.echo(f"Dataset: {review_dataset.name}", err=True)
        try:
            dataset = service.datasets.load_dataset(review, review_dataset.id)
            print_outcome_status(dataset, dataset_arguments.parse_options(dataset.model))
        except (UnreadableTableError, CorruptFileError) as error:
            typer.echo(error, err=True)
    return review_id


@add_dataset_options
def serve_dashboard(
    model: Annotated[Path | None, typer.Argument(help="A model file to open at start-up.")] = None,
    data: Annotated[
        list[str] | None,
        typer.Option(metavar="[NAME=]FILE", help="A dataset to add to the review of MODEL. Repeatable."),
    ] = None,
    *,
    dataset_arguments: DatasetArguments,
    port: Annotated[
        int | None,
        typer.Option(min=0, max=65535, help="The port. By default 8050, or a free port if 8050 is in use."),
    ] = None,
    home: Annotated[
        Path | None,
        typer.Option(
            envvar="EBM_WORKBENCH_HOME",
            help="The directory that stores reviews. By default, in the user data directory.",
        ),
    ] = None,
    browser: Annotated[bool, typer.Option(help="Open the dashboard in a browser.")] = True,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    public_host: Annotated[
        list[str] | None, typer.Option(help="The host name under which a reverse proxy serves the dashboard.")
    ] = None,
    url_prefix: Annotated[
        str, typer.Option(help="The URL path under which a reverse proxy serves the dashboard.")
    ] = "/",
    user_header: Annotated[
        str | None, typer.Option(help="The request header with the user name. Replaces token authentication.")
    ] = None,
    trusted_proxy: Annotated[
        list[str] | None, typer.Option(help="The IP address or network of the proxy that sets --user-header.")
    ] = None,
) -> None:
    """Start the dashboard."""
    _import_server()
    if data and not model:
        raise typer.BadParameter("--data needs a MODEL to attach it to.")
    dataset_arguments.require_data(data or None)
    prefix = f"/{url_prefix.strip('/')}/".replace("//", "/")
    access_config = AccessConfig(
        host, prefix, tuple(public_host or ()), user_header, tuple(trusted_proxy or ())
    )
    # Bind the port first, so that no review is changed if the port is unavailable.
    listener = create_listening_socket(host, port)
    try:
        service = ReviewService.open_directory(home)
        initial_review_id = _open_review(service, model, data or [], dataset_arguments) if model else None
    except BaseException:
        listener.close()
        raise
    server = Server(service, listener, initial_review_id, access_config)
    typer.echo(f"EBM Workbench is running at {server.build_login_url()}")
    typer.echo(f"Reviews are kept in {service.data_directory}. Stop with Ctrl-C.")
    if not user_header:
        typer.echo("Anyone with the token in that link can open and change every review.")
    if unreferenced_files := service.list_unreferenced_files():
        typer.echo(
            f"The database does not reference {len(unreferenced_files)} of the files in "
            f"{unreferenced_files[0].parent}, so it may be older than they are. They are kept; "
            "`ebm-workbench recover` extracts them.",
            err=True,
        )
    if browser and not access_config.is_shared:
        Thread(target=server.open_browser, daemon=True).start()
    # Preload SciPy for findings and tools while the server is idle and the browser loads the page.
    Thread(target=import_module, args=["scipy.interpolate"], daemon=True).start()
    server.serve_requests()
