// Keyboard focus: groups that are one Tab stop, and recovery after the focused element is re-rendered or removed.
(() => {
  const CONTROL = 'a[href], button, summary, textarea, input:not([type="hidden"], [type="file"])';
  // The step of each arrow key within a group. In the term list, the arrow keys are the shortcuts that open a term.
  const HORIZONTAL_STEPS = { ArrowRight: 1, ArrowLeft: -1 };
  const ROVING_GROUPS = {
    "#toolbar, .tabs": HORIZONTAL_STEPS,
    ".gallery, .bars": { ...HORIZONTAL_STEPS, ArrowDown: 1, ArrowUp: -1 },
    "#term-list": {},
  };
  const ROVING_GROUP = Object.keys(ROVING_GROUPS).join(", ");
  const CURRENT_ITEM = ':is([aria-current="true"], [aria-pressed="true"])';
  const root = document.documentElement;
  let isUsingKeyboard = false, lastLocation = null, requestedSelectors = null;

  const isAvailable = (element) => !element.disabled && element.checkVisibility({ visibilityProperty: true });
  const listControls = (container, selector = CONTROL) => [...(container?.querySelectorAll(selector) ?? [])].filter(isAvailable);
  const findFirstAvailable = (selectors) => selectors.flatMap((selector) => listControls(document, selector))[0];

  function focusControl(element) {
    element?.focus();
    if (element?.type === "text" && !element.readOnly && element.dataset.field !== "reason") element.select();
  }

  function blurActiveElement() {
    lastLocation = null;
    document.dispatchEvent(new Event("workbench-blur"));
    document.activeElement.blur();
  }

  // Focus the first available match of `selectors`, after the pending commands have been rendered.
  function requestFocus(...selectors) {
    if (root.dataset.queue === "busy") requestedSelectors = selectors;
    else focusControl(findFirstAvailable(selectors));
  }

  // Runs on Tab rather than after each render, so that clicks cost nothing.
  function updateTabStops() {
    for (const group of document.querySelectorAll(ROVING_GROUP)) {
      const items = [...group.querySelectorAll("button")];
      const tabStop = items.find((item) => item === document.activeElement) ?? items.find((item) => item.matches(CURRENT_ITEM)) ?? items[0];
      for (const item of items) item.tabIndex = item === tabStop ? 0 : -1;
    }
  }

  // Move the focus within its group. Return whether `key` does so there.
  function moveWithinGroup(key) {
    const group = document.activeElement.closest(ROVING_GROUP);
    if (!group || !document.activeElement.matches("button")) return false;
    const step = Object.entries(ROVING_GROUPS).find(([selector]) => group.matches(selector))[1][key];
    const items = listControls(group, "button");
    const index = step ? (items.indexOf(document.activeElement) + step) % items.length : { Home: 0, End: -1 }[key];
    if (index !== undefined) items.at(index).focus();
    return index !== undefined;
  }

  // Focus the control that replaced the focused one in its panel; otherwise the current tool, term or tab.
  function recoverFocus() {
    const modal = document.querySelector('[role="dialog"]');
    const siblings = listControls(lastLocation && document.getElementById(lastLocation.panelId));
    const replacement = siblings[Math.min(lastLocation?.index, siblings.length - 1)];
    const currentItems = ["#toolbar", "#term-list", ".tabs"].map((group) => `${group} ${CURRENT_ITEM}`);
    // With a tool open, Enter must apply it, which it does not on a term or a tab.
    const fallback = modal ? listControls(modal)[0] : findFirstAvailable(root.dataset.tool ? [currentItems[0], '[data-field="reason"]'] : currentItems);
    (replacement && (!modal || modal.contains(replacement)) ? replacement : fallback)?.focus({ preventScroll: true });
  }

  function handleRender() {
    if (root.dataset.queue === "busy") return;
    document.dispatchEvent(new Event("workbench-rendered"));
    if (requestedSelectors) focusControl(findFirstAvailable(requestedSelectors));
    requestedSelectors = null;
    if (isUsingKeyboard && document.activeElement === document.body && document.hasFocus()) recoverFocus();
  }

  new MutationObserver(() => root.dataset.queue !== "busy" && requestAnimationFrame(handleRender)).observe(root, { attributeFilter: ["data-queue"] });
  document.addEventListener("focusin", ({ target }) => {
    if (!isUsingKeyboard || target.closest("#palette")) return;
    const panel = target.parentElement?.closest('[id]:not([class*="mantine-"])');
    lastLocation = panel && panel.id !== "screen" && !target.closest(".grid") ? { panelId: panel.id, index: Math.max(listControls(panel).indexOf(target), 0) } : null;
  });
  document.addEventListener("pointerdown", () => ([isUsingKeyboard, lastLocation] = [false, null]), true);
  document.addEventListener(
    "keydown",
    ({ key }) => {
      isUsingKeyboard = true;
      if (key === "Tab") updateTabStops();
    },
    true,
  );

  window.workbench.focus = { listControls, focusControl, blurActiveElement, requestFocus, moveWithinGroup, isPending: () => requestedSelectors !== null };
})();
