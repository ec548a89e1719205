"""The report's template context, with the values of removed identifying features redacted."""

from collections.abc import Iterator, Mapping

from app.report.context import LoggedEdit, ReportContext
from app.report.figures import build_redacted_graph
from ebm_engine.evaluation.datasets.dataset import Dataset
from ebm_engine.formats.documents.document import Document
from ebm_engine.formats.documents.redaction.history import Redaction


class RedactedReportContext(ReportContext):
    """A report context that hides the values of the identifying features that the review removed.

    Metrics and hashes are computed from the unredacted models, as in the dashboard.
    """

    def __init__(
        self,
        document: Document,
        tables: Mapping[str, Dataset | None],
        roles: Mapping[str, str],
        impact_name: str | None,
    ) -> None:
        self._redaction = Redaction(document)
        super().__init__(self._redaction.redact_descriptions(), tables, roles, impact_name)

    def iterate_logged_edits(self) -> Iterator[LoggedEdit]:
        for edit in super().iterate_logged_edits():
            graphs = [
                build_redacted_graph(graph.title) if self._redaction.is_redacted(graph.features) else graph
                for graph in edit.graphs
            ]
            yield edit._replace(graphs=graphs)
