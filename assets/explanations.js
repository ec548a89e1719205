// One shared tooltip shows the `data-explanation` of the element that is hovered, focused or touched.
(() => {
  const MARGIN_PX = 6, LABEL_CELLS = "th, td:first-child";
  const tooltip = Object.assign(document.createElement("div"), { id: "explanation", role: "tooltip", hidden: true });
  document.body.append(tooltip);

  function findExplanation(element, isFocused) {
    if (element.dataset.explanation) return element.dataset.explanation;
    const explanations = JSON.parse(element.closest("table").dataset.explanations);
    if (element.tagName !== "TABLE") return explanations[element.textContent];
    if (!isFocused) return null;
    const labels = [...element.querySelectorAll(LABEL_CELLS)].map((cell) => cell.textContent).filter((label) => explanations[label]);
    return labels.map((label) => `${label}: ${explanations[label]}`).join("\n");
  }

  function updateTooltip({ type, target }) {
    // A click or a touch also moves the focus, to an element other than the cell that it is meant for.
    if (type === "focusin" && !target.matches(":focus-visible")) return;
    const element = target.closest(`[data-explanation], [data-explanations] :is(${LABEL_CELLS}), [data-explanations]`);
    const text = element && findExplanation(element, type === "focusin");
    if (!text) return hideTooltip();
    Object.assign(tooltip, { textContent: text, hidden: false });
    const box = element.getBoundingClientRect(), { offsetWidth: width, offsetHeight: height } = tooltip;
    const fitsBelow = box.bottom + height + MARGIN_PX < window.innerHeight;
    tooltip.style.left = `${Math.max(MARGIN_PX, Math.min(box.left, window.innerWidth - width - MARGIN_PX))}px`;
    tooltip.style.top = `${fitsBelow ? box.bottom + MARGIN_PX : Math.max(0, box.top - height - MARGIN_PX)}px`;
  }

  function hideTooltip() {
    if (!tooltip.hidden) tooltip.hidden = true;
  }

  for (const eventType of ["pointerover", "pointerdown", "focusin"]) document.addEventListener(eventType, updateTooltip);
  for (const eventType of ["keydown", "wheel"]) document.addEventListener(eventType, hideTooltip, { capture: true, passive: true });
})();
