"""HTTP routes for uploads and downloads, which are too large for Dash callbacks."""

import re
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO
from urllib.parse import quote

import flask
import msgspec
from flask.typing import ResponseReturnValue
from werkzeug.formparser import parse_form_data

from app.auth.authentication import get_author
from app.auth.preferences import get_time_zone
from app.error_messages import EXPECTED_ERRORS, format_error_message
from app.review import Actor, Review, ReviewService, StaleRevisionError, training
from app.review.dataset_changes import add_uploaded_tables, replace_table
from app.review.outcomes import load_report_datasets
from app.review.uploads import has_table_suffix, strip_table_suffix
from ebm_engine.errors import InputError
from ebm_engine.evaluation.datasets.mapping_file import (
    apply_mapping_file,
    decode_mapping_file,
    encode_mapping_file,
)
from ebm_engine.evaluation.datasets.splitting import find_site_columns
from ebm_engine.formats.data_dictionary import read_dictionary
from ebm_engine.formats.documents.interpretml.writer import Detail
from ebm_engine.formats.exports import registry
from ebm_engine.formats.exports.lookup_tables import encode_term_csv
from ebm_engine.formats.exports.threshold_flag import build_review_flag
from ebm_engine.formats.tables.statistical.sas_catalogs import bundle_sas_catalog
lazy from app.report import report_page

blueprint = flask.Blueprint("routes", __name__)


def register_routes(
    server: flask.Flask, service: ReviewService, boot_id: str, initial_review_id: str | None
) -> None:
    server.extensions["reviews"] = service
    server.register_blueprint(blueprint)
    for error_type in EXPECTED_ERRORS:
        server.register_error_handler(error_type, lambda error: ({"error": format_error_message(error)}, 400))
    server.register_error_handler(msgspec.ValidationError, lambda error: ({"error": str(error)}, 400))
    # Flask would log the error's message, which may quote a table's values.
    server.log_exception = lambda exception_info: None  # type: ignore[assignment,method-assign]
    server.register_error_handler(
        500, lambda error: ({"error": format_error_message(error.original_exception)}, 500)
    )

    @server.before_request
    def redirect_to_initial_review() -> ResponseReturnValue | None:
        is_root_url = flask.request.path == "/" and not flask.request.query_string
        return (
            flask.redirect(f"{flask.request.script_root}/?review={initial_review_id}")
            if initial_review_id and is_root_url
            else None
        )

    @server.get("/health", endpoint="health")
    def check_health() -> ResponseReturnValue:
        try:
            service.list_drafts()
        except EXPECTED_ERRORS:
            return {"status": "the store cannot be read"}, 503
        return {"status": "ok", "boot": boot_id}


def _get_service() -> ReviewService:
    return flask.current_app.extensions["reviews"]


def _get_actor() -> Actor:
    return Actor(get_author() or "Someone")


@contextmanager
def _receive_files() -> Iterator[dict[str, Path]]:
    """Save the request's uploads in a temporary directory, and yield a mapping from client file name to path.

    A client file name is never used as a path.
    """
    with _get_service().create_temporary_directory() as directory:
        with ExitStack() as open_files:
            paths: dict[IO[bytes], Path] = {}

            def create_stream(*_: object, **__: object) -> IO[bytes]:
                path = directory / str(len(paths))
                stream = open_files.enter_context(path.open("w+b"))
                paths[stream] = path
                return stream

            # `request.files` would spool to the system's temporary directory.
            uploads = parse_form_data(flask.request.environ, create_stream, max_form_parts=100)[2]
        files = {upload.filename or "upload": paths[upload.stream] for upload in uploads.getlist("file")}
        yield bundle_sas_catalog(files)


@contextmanager
def _receive_table() -> Iterator[tuple[str, Path]]:
    """Yield the name and temporary path of the request's only file."""
    with _receive_files() as files:
        if len(files) != 1:
            raise InputError("Choose one table of cases.")
        yield files.popitem()


@blueprint.post("/reviews")
def upload_model() -> ResponseReturnValue:
    is_for_comparison = flask.request.args.get("for") == "comparison"
    with _receive_files() as files:
        if len(files) == 1 and has_table_suffix(*files) and not is_for_comparison:
            return {"location": f"?train={training.create_draft(_get_service(), *files.popitem())}"}
        review = _get_service().load_review(_get_service().create_review(files, _get_actor()))
    if is_for_comparison:
        return {"command": "compare_with", "arguments": {"review": review.id}}
    score_cache = _get_service().datasets.load_score_cache(review)
    needs_attention = score_cache and (
        score_cache.table.absent_features
        or score_cache.table.sampling_question
        or find_site_columns(score_cache.table.frame, score_cache.table.binding.bound_columns)
    )
    return {"location": f"?review={review.id}" + "&match=1" * bool(needs_attention)}


@blueprint.post("/reviews/<review_id>/table")
def upload_datasets(review_id: str) -> ResponseReturnValue:
    service = _get_service()
    with _receive_files() as files:
        result = add_uploaded_tables(
            service, service.load_review(review_id), files, "validation", _get_actor()
        )
    return {"command": "attached", "arguments": result._asdict()}


@blueprint.post("/reviews/<review_id>/datasets/<dataset_id>")
def upload_replacement_table(review_id: str, dataset_id: str) -> ResponseReturnValue:
    service = _get_service()
    with _receive_table() as table:
        result = replace_table(service, service.load_review(review_id), dataset_id, *table, _get_actor())
    return {"command": "attached", "arguments": result._asdict()}


@blueprint.post("/reviews/<review_id>/training-table")
def upload_training_table(review_id: str) -> ResponseReturnValue:
    service = _get_service()
    with _receive_table() as table:
        add_uploaded_tables(service, service.load_review(review_id), dict([table]), "training", _get_actor())
    return {"command": "training_table_attached"}


@blueprint.post("/reviews/<review_id>/datasets/<dataset_id>/mappings")
def upload_mappings(review_id: str, dataset_id: str) -> ResponseReturnValue:
    service = _get_service()
    with _receive_files() as files:
        if len(files) != 1:
            raise InputError("Choose one mappings file.")
        name, path = files.popitem()
        mapping_file = decode_mapping_file(path.read_bytes(), name)
    review = service.load_review(review_id)
    dataset = service.datasets.load_dataset(review, dataset_id)
    binding = apply_mapping_file(review.original, mapping_file, dataset.binding, dataset.frame.columns)
    service.update_bindings(review, {dataset_id: binding}, _get_actor())
    return {
        "command": "attached",
        "arguments": {"dataset_id": dataset_id, "message": "The mappings are applied."},
    }


@blueprint.post("/reviews/<review_id>/dictionary")
def upload_dictionary(review_id: str) -> ResponseReturnValue:
    model = _get_service().load_review(review_id).model
    with _receive_files() as files:
        if len(files) != 1:
            raise InputError("Choose one data dictionary.")
        name, path = files.popitem()
        dictionary = read_dictionary(path, model, name)
    return {
        "command": "preview_dictionary",
        "arguments": {"dictionary": msgspec.json.encode(dictionary).decode()},
    }


@blueprint.post("/drafts")
def upload_draft_table() -> ResponseReturnValue:
    with _receive_table() as table:
        return {"location": f"?train={training.create_draft(_get_service(), *table)}"}


def _load_requested_revision(review_id: str) -> Review:
    """Load the review, and raise `StaleRevisionError` if the query parameter `revision` is not its latest revision."""
    review = _get_service().load_review(review_id)
    if flask.request.args.get("revision", review.revision, type=int) != review.revision:
        raise StaleRevisionError
    return review


def _build_download_response(chunks: Iterable[bytes], name: str, suffix: str) -> flask.Response:
    file_name = quote(re.sub(r'[\x00-\x1f\x7f/\\:*?"<>|]+', "_", name)[:120] + suffix, safe="")
    headers = {
        "Content-Disposition": f"attachment; filename*=UTF-8''{file_name}",
        "X-File-Name": file_name,
    }
    return flask.Response(chunks, mimetype="application/octet-stream", headers=headers)


@blueprint.get("/reviews/<review_id>/export")
def download_export(review_id: str) -> ResponseReturnValue:
    review, query = _load_requested_revision(review_id), flask.request.args
    dataset_id = review.get_dataset(query["dataset"]).id if query.get("dataset") else None
    if query.get("to") == "report":
        shown_dataset = review.find_dataset(dataset_id)
        report_html = report_page(
            review.document,
            load_report_datasets(_get_service(), review, query.get("class")),
            review.name,
            roles={dataset.name: dataset.role for dataset in review.datasets},
            impact_dataset=shown_dataset.name if shown_dataset else None,
            time_zone=get_time_zone(),
        )
        return _build_download_response([report_html.encode()], review.name, ".report.html")
    export_format = registry.get_export_format(query.get("to", "json"))
    uses_dataset = "data" in export_format.option_names and query.get("follow_table") != "no"
    has_flag = "flag" in export_format.option_names
    chunks = registry.export(
        review.document,
        export_format.name,
        detail=msgspec.convert(query.get("detail", "all"), Detail),
        history=query.get("history") != "no",
        table=query.get("table", "cases"),
        keep=[name for name in query.getlist("keep") if name],
        data=_get_service().datasets.load_readable_dataset(review, dataset_id) if uses_dataset else None,
        flag=build_review_flag(review.model, review.class_binding, query.get("class")) if has_flag else None,
        exposure=query.get("exposure"),
        offset=query.get("offset"),
        per_unit=query.get("per_unit") == "yes",
    )
    return _build_download_response(chunks, review.name, f".edited{export_format.suffix}")


@blueprint.get("/reviews/<review_id>/datasets/<dataset_id>/mappings")
def download_mappings(review_id: str, dataset_id: str) -> ResponseReturnValue:
    dataset = _load_requested_revision(review_id).get_dataset(dataset_id)
    content = encode_mapping_file(dataset.binding)
    return _build_download_response([content], strip_table_suffix(dataset.name), ".mappings.json")


@blueprint.get("/downloads/<token>")
def download_prepared_file(token: str) -> ResponseReturnValue:
    download = _get_service().downloads.pop_download(token)
    return _build_download_response(download.chunks, download.name, download.suffix)


@blueprint.get("/reviews/<review_id>/term")
def download_term_csv(review_id: str) -> ResponseReturnValue:
    model, key = _load_requested_revision(review_id).model, tuple(flask.request.args.getlist("feature"))
    return _build_download_response([encode_term_csv(model, key)], model.get_term(key).name, ".csv")
