// Dragging on the graph: horizontally to select, and vertically inside the selection to shift it.
// The server gets one command on release, in data coordinates. With the Draw tool open, the pointer instead places,
// moves and removes control points.
(() => {
  const DRAG_THRESHOLD_PX = 4, POINT_RADIUS_PX = 12, ROUNDING_RADIUS_PX = 2, RETRY_INTERVAL_MS = 30;
  const clampValue = (value, low, high) => Math.min(Math.max(value, low), high);
  let drag = null;

  // Plotly has no public API that converts pixels to data values.
  function findPlotFrame(event) {
    const plot = event.target.closest?.("#graph .js-plotly-plot"), layout = plot?._fullLayout;
    if (!layout?.xaxis?.visible) return null;
    const box = plot.getBoundingClientRect(), size = layout._size;
    const x = event.clientX - box.left, y = event.clientY - box.top;
    if (x < size.l || x > size.l + size.w || y < size.t || y > size.t + size.h) return null;
    const xAxis = layout.xaxis2 && x >= layout.xaxis2._offset ? layout.xaxis2 : layout.xaxis;
    const isHeatmap = plot.data[0].type === "heatmap", value = xAxis.p2d(x - xAxis._offset);
    const isInSelection = !isHeatmap && (plot.layout.shapes ?? []).some(
      (shape) => shape.name === "selection" && shape.x0 <= value && value <= shape.x1,
    );
    const frame = { plot, box, size, xAxis, yAxis: layout.yaxis, isHeatmap, isInSelection, x, y };
    const points = plot.data.find((trace) => trace.meta === "control-points");
    return points ? { ...frame, isInSelection: false, isDrawing: true, pointId: findNearestPointId(points, frame) } : frame;
  }

  function findNearestPointId(points, { xAxis, yAxis, x, y }) {
    const distances = points.x.map((value, index) => Math.hypot(
      xAxis._offset + xAxis.d2p(value) - x, yAxis._offset + yAxis.d2p(points.y[index]) - y,
    ));
    const minDistance = Math.min(...distances);
    return minDistance <= POINT_RADIUS_PX ? points.customdata[distances.indexOf(minDistance)] : null;
  }

  // Send the data intervals under the pointer. The coordinate of an axis along which the point never moved is null.
  function sendControlPoint(end, isReleased) {
    const { xAxis, yAxis, pointId } = drag;
    const convertToInterval = (axis, pixel) => [-ROUNDING_RADIUS_PX, ROUNDING_RADIUS_PX].map(
      (offset) => axis.p2d(clampValue(pixel - axis._offset, 0, axis._length) + offset),
    );
    window.workbench.send("place_point", {
      point_id: pointId,
      x: pointId === null || drag.hasMovedX ? convertToInterval(xAxis, end.x) : null,
      y: pointId === null || drag.hasMovedY ? convertToInterval(yAxis, end.y) : null,
      y_range: isReleased ? null : yAxis.range,
    });
  }

  function moveControlPoint(end) {
    drag.hasMovedX ||= Math.abs(end.x - drag.x) > DRAG_THRESHOLD_PX;
    drag.hasMovedY ||= Math.abs(end.y - drag.y) > DRAG_THRESHOLD_PX;
    if (!drag.hasMovedX && !drag.hasMovedY) return;
    drag.mode = "point";
    drag.element ??= drag.plot.appendChild(Object.assign(document.createElement("div"), { className: "drag-handle" }));
    drag.element.style.cssText = `left:${end.x}px;top:${end.y}px`;
    if (drag.pointId !== null) sendWhenIdle(drag, end);
  }

  // Send only the latest position once no request is in flight, so that no queue builds up.
  function sendWhenIdle(pointDrag, end) {
    clearTimeout(pointDrag.retryTimer);
    if (pointDrag !== drag) return;
    if (document.documentElement.dataset.queue !== "busy") return sendControlPoint(end, false);
    pointDrag.retryTimer = setTimeout(sendWhenIdle, RETRY_INTERVAL_MS, pointDrag, end);
  }

  function getClampedPoint(event) {
    const { box, xAxis, size } = drag;
    return {
      x: clampValue(event.clientX - box.left, xAxis._offset, xAxis._offset + xAxis._length),
      y: clampValue(event.clientY - box.top, size.t, size.t + size.h),
    };
  }

  // Copy the selected interval of the curve, so that it can follow the pointer without a Plotly redraw.
  function cloneSelectedCurve({ plot, xAxis, size }) {
    const createSvgElement = (name) => document.createElementNS("http://www.w3.org/2000/svg", name);
    const overlay = createSvgElement("svg"), clip = createSvgElement("clipPath"), clippedGroup = createSvgElement("g"), curveGroup = createSvgElement("g");
    overlay.classList.add("drag-preview");
    clip.id = "drag-preview-clip";
    for (const shape of plot.layout.shapes.filter((candidate) => candidate.name === "selection")) {
      const [start, end] = [shape.x0, shape.x1].map((value) => xAxis.d2p(value) + xAxis._offset);
      const rectangle = clip.appendChild(createSvgElement("rect"));
      Object.entries({ x: start, width: end - start, y: size.t, height: size.h }).forEach((pair) => rectangle.setAttribute(...pair));
    }
    for (const trace of plot.querySelectorAll(".subplot.xy .trace.scatter")) {
      if (trace.__data__[0].trace.meta === "front") curveGroup.append(trace.cloneNode(true));
    }
    clippedGroup.setAttribute("clip-path", "url(#drag-preview-clip)");
    clippedGroup.append(curveGroup);
    overlay.append(clip, clippedGroup);
    // Insert it outside the plot; inside, Plotly would treat the copies as its own traces.
    plot.after(overlay);
    return { element: overlay, curveGroup };
  }

  document.addEventListener("pointerdown", (event) => {
    const frame = event.button === 0 && findPlotFrame(event);
    if (frame) drag = { ...frame, mode: null };
    if (frame) document.activeElement.blur();
  }, true);

  document.addEventListener("pointermove", (event) => {
    if (!drag) {
      const frame = findPlotFrame(event), classList = document.getElementById("graph")?.classList;
      classList?.toggle("movable", Boolean(frame?.isInSelection));
      classList?.toggle("over-point", Boolean(frame?.pointId));
      return;
    }
    if (drag.isDrawing) return moveControlPoint(getClampedPoint(event));
    const { x, y } = getClampedPoint(event), dx = x - drag.x, dy = y - drag.y;
    if (!drag.mode && Math.hypot(dx, dy) > DRAG_THRESHOLD_PX) {
      drag.mode = drag.isInSelection && Math.abs(dy) > Math.abs(dx) ? "shift" : "select";
      if (drag.mode === "shift") Object.assign(drag, cloneSelectedCurve(drag));
      else drag.element = drag.plot.appendChild(Object.assign(document.createElement("div"), { className: "selection-rectangle" }));
    }
    if (drag.mode === "shift") drag.curveGroup.setAttribute("transform", `translate(${drag.xAxis._offset},${drag.yAxis._offset + dy})`);
    if (drag.mode === "select") {
      const [top, height] = drag.isHeatmap ? [Math.min(y, drag.y), Math.abs(dy)] : [drag.size.t, drag.size.h];
      drag.element.style.cssText = `left:${Math.min(x, drag.x)}px;width:${Math.abs(dx)}px;top:${top}px;height:${height}px`;
    }
  }, true);

  document.addEventListener("pointerup", (event) => {
    if (!drag) return;
    const { xAxis, yAxis, mode, element } = drag, end = mode ? getClampedPoint(event) : drag;
    const x = [drag.x, end.x].map((pixel) => xAxis.p2d(pixel - xAxis._offset));
    const y = [drag.y, end.y].map((pixel) => yAxis.p2d(pixel - yAxis._offset));
    if (drag.isDrawing) sendControlPoint(end, true);
    else if (mode === "shift") window.workbench.send("drag_shift", { start: y[0], end: y[1] });
    else window.workbench.send("drag_select", { x, y, add: event.shiftKey });
    drag = null;
    setTimeout(() => element?.remove(), 120);
  }, true);

  document.addEventListener("contextmenu", (event) => {
    const pointId = findPlotFrame(event)?.pointId;
    if (!pointId) return;
    event.preventDefault();
    window.workbench.send("remove_point", { point_id: pointId });
  });

  document.addEventListener("pointercancel", () => {
    if (drag?.mode === "point" && drag.pointId !== null) sendControlPoint(drag, true);
    drag?.element?.remove();
    drag = null;
  });

  document.addEventListener("click", (event) => {
    const format = event.target.closest("[data-image]")?.dataset.image;
    if (!format) return;
    const filename = document.querySelector("#term-title h2").textContent;
    // The page's legend is HTML, so the image needs Plotly's own.
    const { data, layout } = document.querySelector("#graph .js-plotly-plot");
    const figure = { data, layout: { ...layout, showlegend: true, margin: { ...layout.margin, t: 48 } } };
    window.Plotly.downloadImage(figure, { format, filename, width: 900, height: 540, scale: format === "png" ? 2 : 1 });
  });
})();
