// The body of a Selenium script that returns the layout problems of the visible text.
const TOLERANCE_PX = 1.5;
// A data grid scrolls sideways by design, and renders only part of its cells.
const IGNORED = ".grid, #notice, script, style, .hoverlayer";
const scope = document.querySelector("#palette") ?? document.querySelector('[role="dialog"]') ?? document.body;
const problems = new Set(), lines = [];
const describe = (element) => `${element.closest("[id]")?.id} ${element.localName}.${element.classList[0] ?? ""}`;
const isVisible = (element) => element.checkVisibility({ visibilityProperty: true, opacityProperty: true }) && !element.closest(IGNORED);
const isScroller = (overflow) => ["auto", "scroll"].includes(overflow);

// Clip `box` by the ancestors of `element`. Text that an ancestor hides, rather than scrolls, is cut.
function clipLine(element, box) {
  let { left, right, top, bottom } = box, isCut = false, isScrolled = false;
  for (let ancestor = element; ancestor && ancestor !== document.body; ancestor = ancestor.parentElement) {
    const { overflowX, overflowY, contain, display, position } = getComputedStyle(ancestor);
    if (ancestor instanceof SVGElement && ancestor.localName !== "svg") continue;
    if (!["contents", "inline"].includes(display) && (overflowX !== "visible" || /strict|paint|content/.test(contain))) {
      const bounds = ancestor.getBoundingClientRect();
      isScrolled ||= isScroller(overflowY);
      isCut ||= !isScroller(overflowX) && Math.max(bounds.left - left, right - bounds.right) > TOLERANCE_PX;
      isCut ||= !isScrolled && Math.max(bounds.top - top, bottom - bounds.bottom) > TOLERANCE_PX;
      [left, right, top, bottom] = [Math.max(left, bounds.left), Math.min(right, bounds.right), Math.max(top, bounds.top), Math.min(bottom, bounds.bottom)];
    }
    if (position === "fixed") break;
  }
  return { left, right, top, bottom, isCut };
}

// Sticky and opaque overlays cover other text on purpose, so only text in the same layer is compared.
function findLayer(element) {
  while (element.parentElement && !element.matches("#term-table") && !["sticky", "fixed"].includes(getComputedStyle(element).position)) element = element.parentElement;
  return element;
}

const walker = document.createTreeWalker(scope, NodeFilter.SHOW_TEXT), range = document.createRange();
while (walker.nextNode()) {
  const node = walker.currentNode, element = node.parentElement, text = node.data.trim();
  if (!text || !isVisible(element)) continue;
  range.selectNodeContents(node);
  // The bounding boxes of slanted tick labels overlap although their glyphs do not.
  const isSlanted = /rotate\((?!0[,)]|-?90[,)])/.test(element.closest("text")?.getAttribute("transform") ?? "");
  for (const box of range.getClientRects()) {
    // The box includes blank space above and below the glyphs.
    const inset = Math.min(box.height, box.width) * 0.2;
    const line = clipLine(element, { left: box.left, right: box.right, top: box.top + inset, bottom: box.bottom - inset });
    // A user's name may be abbreviated with an ellipsis if its tooltip gives it whole.
    const isAbbreviated = getComputedStyle(element).textOverflow === "ellipsis" && element.closest("[title]")?.title.includes(text);
    if (line.isCut && !isAbbreviated) problems.add(`cut: "${text.slice(0, 60)}" in ${describe(element)}`);
    if (!isSlanted) lines.push({ ...line, node, text, layer: findLayer(element) });
  }
}

// An icon is the label of its button.
for (const button of [...scope.querySelectorAll("button.icon, .mantine-ActionIcon-root")].filter(isVisible)) {
  lines.push({ ...clipLine(button, button.getBoundingClientRect()), node: button, text: button.ariaLabel ?? "", layer: findLayer(button) });
}

for (const [index, first] of lines.entries()) {
  for (const second of lines.slice(index + 1)) {
    const width = Math.min(first.right, second.right) - Math.max(first.left, second.left);
    const height = Math.min(first.bottom, second.bottom) - Math.max(first.top, second.top);
    if (first.node !== second.node && first.layer === second.layer && Math.min(width, height) > TOLERANCE_PX) {
      problems.add(`overlap: "${first.text.slice(0, 40)}" and "${second.text.slice(0, 40)}" in ${describe(first.node.parentElement)}`);
    }
  }
}

for (const element of [document.documentElement, scope, ...scope.querySelectorAll(":not(svg *, input, textarea)")]) {
  const { overflowX, contain } = getComputedStyle(element);
  const mayOverflow = element === document.documentElement || isScroller(overflowX) || contain === "strict";
  if (mayOverflow && isVisible(element) && element.scrollWidth > element.clientWidth + TOLERANCE_PX) {
    problems.add(`overflows sideways by ${element.scrollWidth - element.clientWidth} px: ${describe(element)}`);
  }
}
return [...problems];
