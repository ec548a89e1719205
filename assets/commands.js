// Clicks and typing become numbered commands. One batch is in flight at a time, so none is dropped or
// reordered, and a batch whose reply was lost is sent again under the same numbers.
(() => {
  const TYPING_DEBOUNCE_MS = 250, SLIDER_DEBOUNCE_MS = 120, GRAPH_PAINT_TIMEOUT_MS = 200, TICK_INTERVAL_MS = 400;
  const POLL_INTERVAL_MS = 2000, HEALTH_CHECK_DELAY_MS = 1500, BUSY_INDICATOR_DELAY_MS = 300;
  const root = document.documentElement;
  let view = null, bootId = null, fingerprints = {}, slowFingerprints = {};
  let queue = [], pendingRequest = null, pendingSlowRequest = null, areSlowPanelsStale = false, commandCount = 0, serial = 0;
  let unsentFields = new Map(), typingTimer, slowTimer, tickTimer, busyTimer = null, lastFocusSelector = null, isOffline = false;
  // The command that opened a tool or a dialog whose input has yet to get the focus.
  let focusCause = null;

  const setStore = (id, data) => window.dash_clientside.set_props(id, { value: data });
  const waitForNextTask = () => new Promise((resolve) => setTimeout(resolve));
  const isForegroundCommand = (command) => !["poll", "tick"].includes(command.type);
  const listPendingCommands = () => [...queue, ...(pendingRequest?.commands ?? [])];
  const isSaving = () => listPendingCommands().some((command) => ["apply", "undo", "redo", "comment", "send_reply", "set_comment_resolved", "withdraw_comment", "sign", "dismiss_finding"].includes(command.type));

  const FOCUS_NEUTRAL_COMMANDS = ["poll", "tick", "refresh", "fill", "load_plot", "field", "step_term", "list_palette"];
  const mayMoveFocus = () => !isOffline && (focusCause !== null || listPendingCommands().some(({ type }) => !FOCUS_NEUTRAL_COMMANDS.includes(type)));

  function enqueueCommand(type, args) {
    queue.push({ number: ++commandCount, seen: view.revision, type, arguments: args });
  }

  function send(type, args = {}) {
    if (!view) return;
    if (isForegroundCommand({ type })) {
      for (const [name, value] of unsentFields) enqueueCommand("field", { name, value });
      unsentFields.clear();
    }
    if (type) enqueueCommand(type, args);
    processQueue();
  }

  function processQueue() {
    if (!pendingRequest && queue.length) {
      pendingRequest = { serial: ++serial, time: Date.now(), commands: queue.splice(0) };
      setStore("commands", { ...pendingRequest, view, shown: fingerprints });
    }
    const isBusy = listPendingCommands().some(isForegroundCommand);
    if (focusCause && !isBusy) requestAnimationFrame(focusOpenedInput);
    clearTimeout(slowTimer);
    const isQueueIdle = listPendingCommands().every((command) => !isForegroundCommand(command) || command.type === "fill");
    // The slow panels would delay the request for a slider's next value.
    const isSliding = document.activeElement?.type === "range";
    if (isQueueIdle && areSlowPanelsStale && !pendingSlowRequest) slowTimer = setTimeout(requestSlowPanels, isSliding ? SLIDER_DEBOUNCE_MS : 0);
    // The stylesheet reads only these attributes. Rendering them would delay the request, so they are set after it.
    setTimeout(() => Object.entries({ saving: isSaving(), offline: isOffline }).forEach(([name, isOn]) => root.toggleAttribute(`data-${name}`, isOn)), 1);
    root.dataset.queue = isOffline ? "offline" : isBusy || focusCause ? "busy" : areSlowPanelsStale || pendingSlowRequest ? "filling" : "idle";
    updateBusyIndicator(["busy", "filling"].includes(root.dataset.queue));
  }

  function focusOpenedInput() {
    if (!focusCause) return;
    window.workbench.focusFirstInput(focusCause === "use_tool");
    focusCause = null;
    processQueue();
  }

  // Uses a timer, since even a delayed CSS animation adds a frame to every fast click.
  function updateBusyIndicator(isWaiting) {
    if (isWaiting) return (busyTimer ??= setTimeout(() => root.toggleAttribute("data-waiting", true), BUSY_INDICATOR_DELAY_MS));
    clearTimeout(busyTimer);
    busyTimer = null;
    root.removeAttribute("data-waiting");
  }

  function requestSlowPanels() {
    areSlowPanelsStale = false;
    pendingSlowRequest = { serial: ++serial, time: Date.now() };
    setStore("slow-request", { ...pendingSlowRequest, view, shown: slowFingerprints });
  }

  function waitForGraphPaint() {
    return new Promise((resolve) => {
      const plot = document.querySelector("#graph .js-plotly-plot");
      plot?.once?.("plotly_afterplot", () => requestAnimationFrame(() => setTimeout(resolve, 4)));
      setTimeout(resolve, plot ? GRAPH_PAINT_TIMEOUT_MS : 0);
    });
  }

  async function handleReply(reply) {
    if (!reply.is_first && reply.serial !== pendingRequest?.serial) return;
    const isToolChosen = reply.view.tool && pendingRequest?.commands.some(({ type }) => type === "use_tool");
    const isOpened = ["tool", "dialog"].some((name) => reply.view[name] && reply.view[name] !== view?.[name]);
    if (isToolChosen || isOpened) focusCause = isToolChosen ? "use_tool" : "other";
    ({ view, shown: fingerprints, boot: bootId } = reply);
    if (reply.is_first) slowFingerprints = {};
    const { go, download, focus, tick, refresh, fill, palette } = reply.effects;
    if (palette) window.workbench.palette.setEntries(JSON.parse(palette));
    root.dataset.tab = view.tab;
    await (refresh ? waitForGraphPaint() : waitForNextTask());
    pendingRequest = null;
    isOffline = false;
    areSlowPanelsStale ||= !reply.quiet;
    if (!reply.quiet) syncDocumentWithView();
    if (go) return window.location.assign(go);
    if (download) window.workbench.download(download);
    if (focus) requestAnimationFrame(() => document.querySelector(`input[data-field="${focus}"]`)?.focus());
    if (tick) {
      clearTimeout(tickTimer);
      tickTimer = setTimeout(() => send("tick"), TICK_INTERVAL_MS);
    }
    const savedView = reply.is_first && view.review && sessionStorage.getItem(view.review);
    if (savedView) enqueueCommand("resume", { view: JSON.parse(savedView) });
    if (reply.is_first || refresh) enqueueCommand("refresh", {});
    if (fill) enqueueCommand("fill", {});
    processQueue();
  }

  function handleSlowReply(reply) {
    if (reply.serial !== pendingSlowRequest?.serial) return;
    pendingSlowRequest = null;
    slowFingerprints = reply.shown;
    syncDocumentWithView();
    if (view.review && !view.has_plot) enqueueCommand("load_plot", {});
    if (reply.effects.refresh) enqueueCommand("refresh", {});
    processQueue();
  }

  function setAriaState(selector, attribute, isOn) {
    for (const element of document.querySelectorAll(selector)) {
      const args = JSON.parse(element.dataset.arguments ?? "{}");
      if (String(isOn(args)) !== element.getAttribute(attribute)) element.setAttribute(attribute, isOn(args));
    }
  }

  // Mark the current tab, term and tool in the browser, so that their lists are not re-rendered on each click.
  function syncDocumentWithView() {
    root.dataset.tab = view.tab;
    root.dataset.tool = view.tool ?? "";
    if (view.review) {
      const query = new URLSearchParams([["review", view.review], ["tab", view.tab], ...view.term.map((name) => ["feature", name])]);
      if (view.dataset) query.append("dataset", view.dataset);
      const isNewTab = ![null, view.tab].includes(new URLSearchParams(window.location.search).get("tab"));
      if (`?${query}` !== window.location.search) window.history[isNewTab ? "pushState" : "replaceState"](null, "", `?${query}`);
    }
    requestAnimationFrame(() => {
      const previousTerm = document.querySelector('#term-list [aria-current="true"]');
      setAriaState(".tabs .tab", "aria-current", (args) => args.tab === view.tab);
      setAriaState("#toolbar .tool", "aria-pressed", (args) => args.tool === view.tool);
      setAriaState("#term-list .term", "aria-current", (args) => JSON.stringify(args.term) === JSON.stringify(view.term));
      const currentTerm = document.querySelector('#term-list [aria-current="true"]');
      if (currentTerm !== previousTerm) currentTerm?.scrollIntoView({ block: "nearest" });
      if (lastFocusSelector && document.activeElement === document.body) document.querySelector(lastFocusSelector)?.focus();
    });
  }

  // Poll for new revisions when idle. Resend a pending request after an outage, a server restart or a timeout.
  async function pollServer() {
    const request = pendingRequest ?? pendingSlowRequest;
    if (!request) return view?.review && !document.hidden && send("poll");
    if (Date.now() - request.time < HEALTH_CHECK_DELAY_MS) return;
    const health = await fetch("health").then((response) => response.json()).catch(() => null);
    if (request !== (pendingRequest ?? pendingSlowRequest)) return;
    if (health && (isOffline || health.boot !== bootId || Date.now() - request.time > 120000)) {
      bootId = health.boot;
      pendingSlowRequest = null;
      areSlowPanelsStale = true;
      if (pendingRequest) {
        pendingRequest = { ...pendingRequest, serial: ++serial, time: Date.now() };
        setStore("commands", { ...pendingRequest, view, shown: {}, is_repeat: true });
      }
    }
    isOffline = !health;
    processQueue();
  }
  setInterval(pollServer, POLL_INTERVAL_MS);

  document.addEventListener("click", (event) => {
    const element = event.target.closest("[data-command]");
    if (element) return send(element.dataset.command, JSON.parse(element.dataset.arguments ?? "{}"));
    const grid = event.target.closest(".grid")?.dataset;
    const row = event.target.closest(".ag-row"), heading = event.target.closest(".ag-header-cell");
    if (row && grid.onRow) send(grid.onRow, { row: row.getAttribute("row-id") });
    if (heading && grid.onSort) send(grid.onSort, { column: heading.getAttribute("col-id") });
  });

  const findFieldElement = (input) => (input.closest(".mantine-Select-root, .mantine-MultiSelect-root") ? null : input.closest("[data-field]"));

  document.addEventListener("input", ({ target }) => {
    const field = findFieldElement(target)?.dataset;
    if (!field || field.whenDone || !["text", "range"].includes(target.type)) return;
    unsentFields.set(field.field, target.value);
    clearTimeout(typingTimer);
    if (!field.silent) typingTimer = setTimeout(send, target.type === "range" ? 0 : TYPING_DEBOUNCE_MS);
  });

  document.addEventListener("change", ({ target }) => {
    const field = findFieldElement(target)?.dataset;
    if (field && (field.whenDone || ["checkbox", "radio"].includes(target.type))) {
      send("field", { name: field.field, value: target.type === "checkbox" ? target.checked : target.value });
    }
  });

  // A re-rendered panel loses the focus, so record a selector that matches the replacement element.
  document.addEventListener("focusin", ({ target }) => {
    const { command, arguments: args } = target.dataset, field = target.closest("[data-field]")?.dataset.field;
    const buildAttributeSelector = (name, value) => (value ? `[data-${name}="${CSS.escape(value)}"]` : "");
    const input = `input${buildAttributeSelector("field", field)}, ${buildAttributeSelector("field", field)} input:checked`;
    lastFocusSelector = field && field !== "reason" ? input : command ? buildAttributeSelector("command", command) + buildAttributeSelector("arguments", args) : null;
  });
  for (const eventType of ["pointerdown", "workbench-blur"]) document.addEventListener(eventType, () => (lastFocusSelector = null), true);

  window.addEventListener("popstate", () => window.location.reload());
  window.addEventListener("pagehide", () => {
    if (!view?.review) return;
    const fieldEntries = Object.entries({ ...view.fields, ...Object.fromEntries(unsentFields) });
    // What-if values and a searched identifier come from a dataset row, and the browser may write sessionStorage to disk.
    const fields = Object.fromEntries(fieldEntries.filter(([name]) => !name.startsWith("what_if.") && name !== "case_search"));
    sessionStorage.setItem(view.review, JSON.stringify({ ...view, fields, notice: null }));
  });
  window.addEventListener("beforeunload", (event) => isSaving() && event.preventDefault());

  // Dash calls this just before it applies a callback's outputs.
  function handleCallbackOutputs(_request, outputs) {
    if (outputs?.reply) handleReply(outputs.reply.value);
    if (outputs?.["slow-reply"]) waitForNextTask().then(() => handleSlowReply(outputs["slow-reply"].value));
  }

  window.workbench = { send, handleCallbackOutputs, mayMoveFocus };
  window.dash_clientside = {
    ...window.dash_clientside,
    workbench: {
      handleDialogToggle: (isOpen) => void (!isOpen && view?.dialog && send("dismiss_dialog")),
      handleDropdownChange(value, id) {
        send("field", { name: id.picker, value });
        return window.dash_clientside.no_update;
      },
    },
  };
})();
