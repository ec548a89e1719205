"""Static SVG rendering of a figure: as a thumbnail, or with titles and a legend for print."""

import base64
import html
import re
from collections.abc import Iterator
from itertools import groupby
from typing import Any

import numpy as np

from ebm_engine.figures import theme
from ebm_engine.figures.axis_scales import compute_linear_ticks
from ebm_engine.figures.theme import Figure
from ebm_engine.formatting import format_axis_number
from ebm_engine.model import FloatArray

type Trace = dict[str, Any]
type Ticks = list[tuple[float, str]]

_COLOUR_STEPS = 25
_STOPS = np.array([list(bytes.fromhex(colour[1:])) for colour in theme.DIVERGING])
_PALETTE = [
    "#" + bytes(int(np.interp(step, range(len(_STOPS)), channel)) for channel in _STOPS.T).hex()
    for step in np.linspace(0, len(_STOPS) - 1, _COLOUR_STEPS)
]
# The approximate width of one character in pixels, at a font size of 10 pixels.
_CHARACTER_WIDTH = 5.6
_ERROR_SIDES = ((-1, "arrayminus"), (1, "array"))


def _extract_text(figure_text: str, max_length: float = 200) -> str:
    """Remove the markup and escapes from `figure_text`, and truncate it to `max_length` characters."""
    text = "".join(filter(str.isprintable, html.unescape(re.sub("<[^>]*>", "", figure_text)))).strip()
    return text if len(text) <= max_length else text[: max(int(max_length) - 1, 1)] + "…"


def _render_text(x: float, y: float, text: str, anchor: str = "middle", angle: int = 0) -> str:
    rotation = f' transform="rotate({angle} {x:g} {y:g})"' if angle else ""
    return f'<text x="{x:g}" y="{y:g}" text-anchor="{anchor}"{rotation}>{html.escape(text)}</text>'


def _render_path(path: str, colour: str, width: float, extra_attributes: str = "") -> str:
    return (
        f'<path d="{path}" fill="none" stroke="{colour}" stroke-width="{width:g}"{extra_attributes}/>'
        if path
        else ""
    )


class _AxisTransform:
    """The transform from the values of one Plotly axis to a range of pixels."""

    def __init__(self, axis: dict[str, Any], start: float, end: float) -> None:
        self.axis = axis
        self.ends = (start + np.array(axis.get("domain", [0, 1])) * (end - start)).round(1)

    def __call__(self, values: Any) -> FloatArray:
        low, high = self.axis["range"]
        coordinates = np.array(values, dtype=np.float64)
        if self.axis.get("type") == "log":
            coordinates = np.log10(np.maximum(coordinates, 1e-300))
        fractions = ((coordinates - low) / (high - low)).clip(0, 1)
        return (self.ends[0] + fractions * (self.ends[1] - self.ends[0])).round(1)

    def compute_ticks(self, has_titles: bool) -> Ticks:
        """Return the pixel position and the label of each tick."""
        axis = self.axis
        values = (
            axis["tickvals"]
            if "tickvals" in axis
            else compute_linear_ticks(axis["range"][0], axis["range"][1], 5)
        )
        scale, suffix = (
            (100, "%") if axis.get("tickformat", "").endswith("%") else (1, axis.get("ticksuffix", ""))
        )
        numbers = [
            axis.get("tickprefix", "") + format_axis_number(scale * value, 4) + suffix for value in values
        ]
        texts = [_extract_text(text, 20 if has_titles else 8) for text in axis.get("ticktext", ())] or numbers
        return list(zip(self(values).tolist(), texts, strict=True))


def _estimate_text_width(text: str) -> float:
    """Estimate the width of `text` in pixels. A capital letter is about a third wider than other characters."""
    return (len(text) + sum(map(str.isupper, text)) / 3) * _CHARACTER_WIDTH


def _drop_overlapping_ticks(ticks: Ticks, min_spacing: float | None) -> Ticks:
    """Return `ticks` without those that are closer than `min_spacing` pixels to the previous retained tick.

    If `min_spacing` is None, a tick is dropped if its label would overlap the previous label.
    """
    visible_ticks: Ticks = []
    for pixel, text in ticks:
        if not visible_ticks or abs(pixel - visible_ticks[-1][0]) >= (
            min_spacing or _estimate_text_width(text + visible_ticks[-1][1]) / 2 + 2
        ):
            visible_ticks.append((pixel, text))
    return visible_ticks


def _build_step_path(x: FloatArray, y: FloatArray) -> str:
    is_step = np.isfinite(y) & (np.diff(y, prepend=np.nan) != 0)
    segments = "".join(f"H{a:g}V{b:g}" for a, b in zip(x[is_step].tolist(), y[is_step].tolist(), strict=True))
    return f"M{x[0]:g} {y[is_step][0]:g}{segments}H{x[-1]:g}" if is_step.any() else ""


def _build_line_path(x: FloatArray, y: FloatArray) -> str:
    path = "L".join(f"{a:g} {b:g}" for a, b in zip(x, y, strict=True) if np.isfinite(a + b))
    return path and f"M{path}"


def _render_markers(x: FloatArray, y: FloatArray, colour: str, radius: float, symbols: list[str]) -> str:
    return "".join(
        f'<circle cx="{a:g}" cy="{b:g}" r="{radius:g}" stroke="{colour}" '
        f'fill="{"none" if symbol.endswith("open") else colour}"/>'
        for a, b, symbol in zip(x, y, symbols, strict=False)
        if np.isfinite(a + b)
    )


def _is_step_trace(trace: Trace) -> bool:
    return trace.get("mode") == "lines" and trace.get("meta") in ("front", "curve")


def _render_scatter(trace: Trace, x_transform: _AxisTransform, y_transform: _AxisTransform) -> str:
    x, y, line = x_transform(trace["x"]), y_transform(trace["y"]), trace.get("line", {})
    if trace.get("fill") == "tozeroy":
        return (
            f'<path d="{_build_step_path(x, y)}V{y_transform(0):g}H{x[0]:g}Z" fill="{theme.ORIGINAL}" '
            f'opacity=".45"/>'
        )
    if trace.get("fill") == "toself":
        return f'<path d="{_build_line_path(x, y)}" fill="{trace["fillcolor"]}"/>'
    if _is_step_trace(trace):
        return _render_path(_build_step_path(x, y), line["color"], 1.4 if trace["meta"] == "front" else 2.4)
    if trace["mode"] == "markers" and isinstance(symbols := trace["marker"].get("symbol"), list):
        return _render_markers(x, y, trace["marker"]["color"], trace["marker"]["size"] / 4, symbols)
    if "color" not in line or "yaxis" in trace:
        return ""
    path = "" if trace["mode"] == "markers" else _build_line_path(x, y)
    markup = _render_path(path, line["color"], line["width"], ' stroke-dasharray="2"' * ("dash" in line))
    if "error_y" in trace:
        values, errors = np.array(trace["y"], dtype=np.float64), trace["error_y"]
        lows, highs = (
            y_transform(values + sign * np.array(errors[key], float)) for sign, key in _ERROR_SIDES
        )
        bars = (f"M{a:g} {low:g}V{high:g}" for a, low, high in zip(x, lows, highs, strict=True) if low == low)
        markup += _render_path("".join(bars), errors["color"], 1)
    if "error_y" in trace or trace["mode"] == "markers":
        markup += _render_markers(x, y, line["color"], 2, ["circle"] * len(x))
    return markup


def _render_bars(trace: Trace, x_transform: _AxisTransform, y_transform: _AxisTransform) -> str:
    centres, base = np.array(trace["x"]), y_transform(trace["base"])
    starts, ends = x_transform(centres - trace["width"] / 2), x_transform(centres + trace["width"] / 2)
    bar_ends = y_transform(np.array(trace["y"], dtype=np.float64) + trace["base"])
    boxes = (
        f"M{a:g} {base:g}H{b:g}V{bar_end:g}H{a:g}Z"
        for a, b, bar_end in zip(starts, ends, bar_ends, strict=True)
        if bar_end == bar_end
    )
    colour = trace["marker"]["color"]
    return f'<path d="{"".join(boxes)}" fill="{colour}" stroke="{colour}"/>'


def _render_heatmap(trace: Trace, x_transform: _AxisTransform, y_transform: _AxisTransform) -> str:
    if "coloraxis" not in trace:
        return ""
    x, y = (
        transform(trace[name]).round().astype(int)
        for transform, name in ((x_transform, "x"), (y_transform, "y"))
    )
    fractions = (np.array(trace["z"], dtype=np.float64) / trace["zmax"] + 1) / 2
    steps = np.nan_to_num((fractions * (_COLOUR_STEPS - 1)).round(), nan=-1).astype(int)
    # Cells narrower than a pixel are omitted, and each run of one colour is a single rectangle.
    columns = np.flatnonzero(np.diff(x))
    edges, paths = [*x[columns].tolist(), int(x[-1])], dict[int, list[str]]()
    for row in np.flatnonzero(np.diff(y)).tolist():
        column, bottom, top = 0, int(y[row]), int(y[row + 1])
        for step, run in groupby(steps[row, columns].tolist()):
            start, column = column, column + len(list(run))
            width = edges[column] - edges[start]
            paths.setdefault(step, []).append(f"M{edges[start]} {bottom}h{width}v{top - bottom}h-{width}z")
    return "".join(
        f'<path d="{"".join(boxes)}" fill="{_PALETTE[step]}" shape-rendering="crispEdges"/>'
        for step, boxes in paths.items()
        if step >= 0
    )


def _render_shape(shape: dict[str, Any], transforms: dict[str, _AxisTransform]) -> str:
    """Render a Plotly layout `shape` as SVG. It is the horizontal no-effect line or the rectangle of a selection."""
    x, y = (
        transforms[name].ends
        if shape.get(f"{name}ref") == "paper"
        else transform([shape[f"{name}0"], shape[f"{name}1"]])
        for name, transform in (
            ("x", transforms.get(shape.get("xref", "x"), transforms["x"])),
            ("y", transforms["y"]),
        )
    )
    if shape["type"] == "line":
        return _render_path(f"M{x[0]:g} {y[0]:g}H{x[1]:g}", theme.ZERO_LINE, 0.8)
    box = f"M{x[0]:g} {y[0]:g}H{x[1]:g}V{y[1]:g}H{x[0]:g}Z"
    return (
        f'<path d="{box}" fill="{shape["fillcolor"]}" stroke="{shape["line"]["color"]}" stroke-width=".8"/>'
    )


def _render_colour_bar(colours: dict[str, Any], left: float, top: float, bottom: float) -> Iterator[str]:
    edges = np.linspace(bottom, top, _COLOUR_STEPS + 1).round(1)
    for colour, step_bottom, step_top in zip(_PALETTE, edges, edges[1:], strict=False):
        yield _render_path(f"M{left + 3:g} {step_bottom:g}V{step_top - 0.4:g}", colour, 6)
    transform = _AxisTransform(
        colours["colorbar"] | {"range": [colours["cmin"], colours["cmax"]]}, bottom, top
    )
    for pixel, text in _drop_overlapping_ticks(transform.compute_ticks(has_titles=False), 14):
        yield _render_text(left + 9, pixel + 3, text, "start")


def _render_legend(traces: list[Trace], left: float) -> Iterator[str]:
    versions = [
        trace
        for trace in traces
        if trace["type"] == "bar" or trace.get("mode") == "lines+markers" or _is_step_trace(trace)
    ]
    for trace in versions if len(versions) > 1 else ():
        name = _extract_text(trace["name"], 24)
        yield _render_path(f"M{left:g} 7h12", (trace.get("line") or trace["marker"])["color"], 3)
        yield _render_text(left + 16, 10, name, "start")
        left += 30 + len(name) * _CHARACTER_WIDTH


def _ensure_axis_range(axis: dict[str, Any], traces: list[Trace], name: str) -> dict[str, Any]:
    """Return `axis` with a range, computed from the coordinate `name` of `traces` if it has none."""
    if "range" in axis:
        return axis
    coordinates = [np.array(trace[name], dtype=np.float64) for trace in traces]
    error_bounds = [
        centres + sign * np.array(trace[f"error_{name}"][key], dtype=np.float64)
        for trace, centres in zip(traces, coordinates, strict=True)
        if f"error_{name}" in trace
        for sign, key in _ERROR_SIDES
    ]
    values = np.concatenate([*coordinates, *error_bounds])
    low, high = np.nanmin(values), np.nanmax(values)
    margin = (high - low) / 12 or 0.5
    return axis | {"range": [0 if axis.get("rangemode") == "tozero" else low - margin, high + margin]}


def _render_x_labels(
    transform: _AxisTransform, bottom: float, has_titles: bool, is_rotated: bool
) -> Iterator[str]:
    ticks = transform.compute_ticks(has_titles)
    if not has_titles:
        ticks = _drop_overlapping_ticks(
            [(ticks[0][0], "n/a"), *ticks[1:-1]], None
        )  # No room for "missing" and "unseen".
    elif is_rotated:
        ticks = _drop_overlapping_ticks(ticks, 11)
    elif "ticktext" in transform.axis and _drop_overlapping_ticks(ticks, None) != ticks:
        # The "missing" and "unseen" labels move down a line, so that no adjacent label is dropped.
        for (pixel, text), anchor, side in zip(
            (ticks[0], ticks[-1]), ("start", "end"), transform.ends, strict=True
        ):
            yield _render_path(f"M{pixel:g} {bottom}v15", theme.GRID, 0.8) + _render_text(
                side, bottom + 23, text, anchor
            )
        ticks = ticks[1:-1]
    for pixel, text in ticks if is_rotated else _drop_overlapping_ticks(ticks, None):
        yield _render_path(f"M{pixel:g} {bottom}v3", theme.ZERO_LINE, 0.8)
        yield (
            _render_text(pixel + 2, bottom + 11, text, "end", -38)
            if is_rotated
            else _render_text(pixel, bottom + 13, text)
        )


def _render_titles(
    figure: Figure, left: float, right: float, top: float, bottom: float, height: int
) -> Iterator[str]:
    layout = figure["layout"]
    x_title, y_title = (layout[name]["title"]["text"] for name in ("xaxis", "yaxis"))
    yield _render_text(
        (left + right) // 2, height - 3, _extract_text(x_title, (right - left) / _CHARACTER_WIDTH)
    )
    yield _render_text(9, height // 2 - 8, _extract_text(y_title, height / _CHARACTER_WIDTH), angle=-90)
    yield from (
        _render_colour_bar(layout["coloraxis"], right + 6, top, bottom) if "coloraxis" in layout else ()
    )
    yield from _render_legend(figure["data"], left)


def render_svg(figure: Figure, width: int = 240, height: int = 130, has_titles: bool = False) -> str:
    """Render `figure`, which comes from `build_term_figure` or is a calibration, lift or actual/expected chart, as SVG.

    The deviation intervals of a term are not drawn. `has_titles` adds the axis titles, the legend and the colour bar,
    which need a `width` of about 360 and a `height` of about 200 pixels.
    """
    layout, traces = figure["layout"], figure["data"]
    axes = {
        k.replace("axis", ""): _ensure_axis_range(v, traces, k[0])
        for k, v in layout.items()
        if k[1:5] == "axis"
    }
    left = (
        8
        + 17 * has_titles
        + _CHARACTER_WIDTH
        * max(len(text) for _, text in _AxisTransform(axes["y"], 0, 1).compute_ticks(has_titles))
    )
    right = width - (60 if has_titles and "coloraxis" in layout else 16 if has_titles else 2)
    x_ticks = _AxisTransform(axes["x"], left, right).compute_ticks(has_titles)[1:-1]
    # Category and range labels that would overlap are rotated instead of dropped.
    is_rotated = (
        has_titles
        and _drop_overlapping_ticks(x_ticks, None) != x_ticks
        and any(text[:1].isalpha() or " to " in text for _, text in x_ticks)
    )
    bottom_margin = (
        27 + 0.62 * _CHARACTER_WIDTH * max(7, *(len(text) for _, text in x_ticks))
        if is_rotated
        else 16 + 21 * has_titles
    )
    top, bottom = 18 if has_titles or layout.get("annotations") else 5, round(height - bottom_margin)
    transforms = {
        k: _AxisTransform(axis, *((left, right) if k[0] == "x" else (bottom, top)))
        for k, axis in axes.items()
    }
    parts = list(_render_titles(figure, left, right, top, bottom, height)) if has_titles else []
    for pixel, text in _drop_overlapping_ticks(
        transforms["y"].compute_ticks(has_titles), 10 if has_titles else 14
    ):
        parts.append(_render_text(round(left - 4), pixel + 3, text, "end"))
        if has_titles and "ticktext" not in axes["y"]:
            parts.append(_render_path(f"M{left:g} {pixel:g}H{right}", theme.GRID, 0.8))
    for name, transform in transforms.items():
        parts += _render_x_labels(transform, bottom, has_titles, is_rotated) if name[0] == "x" else ()
    parts += [
        _render_shape(shape, transforms) for shape in layout.get("shapes", ()) if shape["type"] == "line"
    ]
    for trace in traces:
        x_transform = transforms[trace.get("xaxis", "x")]
        render_trace = {"scatter": _render_scatter, "bar": _render_bars, "heatmap": _render_heatmap}[
            trace["type"]
        ]
        parts.append(render_trace(trace, x_transform, transforms[trace.get("yaxis", "y")]))
        if "coloraxis" in trace and layout["annotations"]:
            parts.append(
                _render_text(
                    x_transform.ends.mean(),
                    11,
                    _extract_text(trace["name"], np.ptp(x_transform.ends) / _CHARACTER_WIDTH),
                )
            )
    parts += [
        _render_shape(shape, transforms) for shape in layout.get("shapes", ()) if shape["type"] != "line"
    ]
    style = (
        f'font-family="system-ui, sans-serif" font-size="10" fill="{theme.TEXT if has_titles else "#7b8491"}"'
    )
    return f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" {style}>{"".join(parts)}</svg>'


def render_svg_data_url(figure: Figure, width: int = 240, height: int = 130) -> str:
    return (
        "data:image/svg+xml;base64," + base64.b64encode(render_svg(figure, width, height).encode()).decode()
    )
