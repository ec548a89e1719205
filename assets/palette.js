// The command palette. The server lists its registries once per opening, and the visible controls are read from the page.
// Filtering is synchronous, so Enter always acts on the text that was typed. Nothing is mounted while it is closed.
(() => {
  const MAX_RESULT_COUNT = 60;
  const { send, focus } = window.workbench;
  let dialog = null, input, list, status, registryEntries = [], results = [], activeIndex = 0, renderedSignature;

  const normalizeText = (text) => text.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase().replace(/[\s_…]+/g, " ").trim();
  const getEntryId = ({ kind, label, detail }) => JSON.stringify([kind, label, detail]);
  const findModal = () => document.querySelector('[role="dialog"]');

  function createElement(tag, attributes, ...children) {
    const element = document.createElement(tag);
    for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
    element.append(...children);
    return element;
  }

  function getControlLabel(element) {
    const label = element.ariaLabel || element.labels?.[0]?.textContent || element.innerText?.split("\n")[0] || element.title;
    const groupLabel = element.type === "radio" && element.closest("[data-field]")?.ariaLabel;
    return (groupLabel ? `${groupLabel}: ${label}` : label).trim();
  }

  // Return the command that a click on `element` sends, serialized for comparison with the registry entries.
  function serializeCommand(element) {
    if (element.closest('[data-field="section"]')) return JSON.stringify(["open_palette_section", { section: element.value }]);
    return JSON.stringify([element.dataset.command, JSON.parse(element.dataset.arguments ?? "{}")]);
  }

  function listControlEntries() {
    const listedCommands = new Set(registryEntries.map(({ commands }) => JSON.stringify(commands.at(-1))));
    return focus.listControls(findModal() ?? document.getElementById("screen"))
      .filter((element) => !element.matches("[data-palette], .grid *") && !listedCommands.has(serializeCommand(element)))
      .map((element) => {
        const isField = element.matches('textarea, input:not([type="radio"], [type="checkbox"])');
        const label = getControlLabel(element), isDisabled = element.ariaDisabled === "true";
        const heading = element.closest("#selection") ? "Selection" : element.closest("li, tr, .card")?.innerText.trim().split("\n")[0];
        const detail = isDisabled ? element.title : heading !== label && heading;
        const kind = isField ? "Field" : element.matches("input") ? "Option" : "Action";
        return { kind, label, detail: detail || "", element, is_disabled: isDisabled };
      })
      .filter(({ label }) => label);
  }

  // Return the sort rank of `entry` for the normalized `query`, or -1 if it does not match.
  function rankEntry(entry, query) {
    const names = [entry.label, entry.alias ?? ""].map(normalizeText), tokens = query.split(" ");
    const matchesWordStarts = (text) => tokens.every((token) => ` ${text}`.includes(` ${token}`));
    return [
      !query || names.includes(query),
      names.some((name) => name.startsWith(query)),
      names.some(matchesWordStarts),
      names.some((name) => tokens.every((token) => name.includes(token))),
      matchesWordStarts(normalizeText(`${names.join(" ")} ${entry.kind} ${entry.detail}`)),
    ].indexOf(true);
  }

  function activateResult(index) {
    activeIndex = index;
    for (const [optionIndex, option] of [...list.children].entries()) option.ariaSelected = optionIndex === index;
    input.setAttribute("aria-activedescendant", list.children[index]?.id ?? "");
    list.children[index]?.scrollIntoView({ block: "nearest" });
  }

  function buildOption({ kind, label, detail, key, is_disabled }, index) {
    return createElement(
      "div",
      { id: `palette-option-${index}`, role: "option", "aria-disabled": is_disabled },
      createElement("span", { class: "note" }, kind),
      createElement("span", {}, createElement("b", {}, label), " ", createElement("span", { class: "note" }, detail)),
      key ? createElement("kbd", {}, key.toUpperCase()) : "",
    );
  }

  function updateResults() {
    if (!dialog) return;
    const query = normalizeText(input.value), activeId = activeIndex && getEntryId(results[activeIndex]);
    const matches = [...registryEntries, ...listControlEntries()]
      .map((entry) => ({ ...entry, rank: rankEntry(entry, query) }))
      .filter(({ rank }) => rank >= 0)
      .sort((first, second) => first.rank - second.rank);
    results = matches.slice(0, MAX_RESULT_COUNT);
    const hiddenCount = matches.length - results.length;
    const instructions = `↓ ↑ to move, Enter to choose, Esc to close.${hiddenCount ? ` Type to search ${hiddenCount} more.` : ""}`;
    const statusText = results.length ? instructions : isLoading() ? "Searching…" : "Nothing matches. Fields are found on the tab that shows them.";
    if (status.textContent !== statusText) status.textContent = statusText;
    const signature = query + results.map(getEntryId);
    if (signature === renderedSignature) return;
    renderedSignature = signature;
    list.replaceChildren(...results.map(buildOption));
    activateResult(Math.max(results.findIndex((entry) => getEntryId(entry) === activeId), 0));
  }

  // The slow panels are awaited only if nothing else matches.
  function isLoading() {
    const { queue } = document.documentElement.dataset;
    return queue === "busy" || (queue === "filling" && !results.length);
  }

  function closePalette() {
    dialog.close();
    dialog.remove();
    dialog = null;
  }

  function chooseEntry({ kind, commands, element }) {
    closePalette();
    if (element) {
      focus.focusControl(element);
      if (kind !== "Field") element.click();
      return;
    }
    focus.blurActiveElement();
    for (const [name, args] of commands) send(name, args);
  }

  function handleInput() {
    activeIndex = 0;
    updateResults();
  }

  function handleClick({ target }) {
    const option = target.closest('[role="option"]');
    if (option) chooseEntry(results[[...list.children].indexOf(option)]);
    else if (target === dialog) closePalette();
  }

  function openPalette() {
    const label = findModal() ? "Search this dialog" : "Search tools, graphs, tabs and fields";
    input = createElement("input", {
      role: "combobox", placeholder: label, autocomplete: "off", spellcheck: false,
      "aria-label": label, "aria-expanded": true, "aria-controls": "palette-results",
      // Without this attribute, Escape also closes the Mantine dialog below the palette.
      "data-mantine-stop-propagation": true,
    });
    list = createElement("div", { id: "palette-results", role: "listbox", "aria-label": "Results" });
    status = createElement("p", { class: "note", role: "status" });
    dialog = createElement("dialog", { id: "palette", "aria-label": "Search everything" }, input, list, status);
    input.addEventListener("input", handleInput);
    dialog.addEventListener("click", handleClick);
    dialog.addEventListener("cancel", closePalette);
    dialog.addEventListener("mousedown", (event) => event.target !== input && event.preventDefault());
    document.body.append(dialog);
    dialog.showModal();
    [registryEntries, activeIndex, renderedSignature] = [[], 0, null];
    if (!findModal()) send("list_palette");
    updateResults();
  }

  // Act on the key with the shortcut `name`. Return true if the browser's default action must not follow.
  function handleKey(name) {
    const step = { ArrowDown: 1, ArrowUp: -1 }[name];
    if (step || name === "Enter") updateResults();
    if (step && results.length) activateResult((activeIndex + step + results.length) % results.length);
    else if (name === "Enter" && results.length) chooseEntry(results[activeIndex]);
    else if (["Escape", "mod+k"].includes(name)) closePalette();
    else return name === "Tab";
    return true;
  }

  document.addEventListener("click", ({ target }) => target.closest("[data-palette]") && openPalette());
  document.addEventListener("workbench-rendered", updateResults);

  window.workbench.palette = {
    open: openPalette,
    handleKey,
    isOpen: () => dialog !== null,
    shouldDeferKey: (name) => ["Enter", "ArrowDown", "ArrowUp"].includes(name) && isLoading(),
    setEntries: (entries) => (registryEntries = findModal() ? [] : entries),
  };
})();
