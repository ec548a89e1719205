// Keyboard handling. An element names its shortcuts in data-key, and a shortcut clicks the element.
// While a tool is open, characters go into its inputs and are never shortcuts.
(() => {
  const RETRY_INTERVAL_MS = 10;
  const TEXT_INPUT = 'textarea, input:not([type="radio"], [type="checkbox"], [type="range"], [readonly])';
  const { send, mayMoveFocus, focus } = window.workbench;
  const { blurActiveElement } = focus;
  // These work inside inputs too.
  const GLOBAL_SHORTCUTS = { "mod+k": () => window.workbench.palette.open(), "mod+b": focusSelection, "mod+e": focusReason };
  const PLAIN_SHORTCUTS = { ".": GLOBAL_SHORTCUTS["mod+k"], b: focusSelection };
  const pendingKeys = [];
  let inputAtUndo = null, lastToolField = null;

  const isBusy = () => document.documentElement.dataset.queue === "busy";
  const findVisible = (selector) => [...document.querySelectorAll(selector)].filter((element) => element.checkVisibility());
  const findDialog = () => document.querySelector('[role="dialog"]');
  const findReasonInput = () => findVisible('input[data-field="reason"]')[0];
  const findOptionInputs = () => findVisible(`#tool-options :is(${TEXT_INPUT}):not([aria-haspopup])`);
  const findShortcutElements = (name) => [...document.querySelectorAll("[data-key]")].filter((element) => element.dataset.key.split(" ").includes(name));
  const findVisibleShortcutElement = (name) => findShortcutElements(name).find((element) => element.parentElement.offsetParent !== null);
  const isCharacter = ({ key, ctrlKey, metaKey }) => key.length === 1 && !ctrlKey && !metaKey;

  function getShortcutName({ key, ctrlKey, metaKey, shiftKey }) {
    if (ctrlKey || metaKey) return `mod+${shiftKey ? "shift+" : ""}${key.toLowerCase()}`;
    return key.length > 1 ? key : key.toLowerCase();
  }

  function focusSelection() {
    if (findDialog() || !document.getElementById("selection")) return;
    blurActiveElement();
    if (document.documentElement.dataset.tab !== "graphs") send("open_tab", { tab: "graphs" });
    focus.requestFocus('#selection input:not([type="hidden"])');
  }

  // Reason exists only while a tool is open, so without one, focus the toolbar.
  function focusReason() {
    if (!findDialog()) focus.requestFocus('input[data-field="reason"]', "#toolbar button");
  }

  // Focus the open dialog's input, or the open tool's: its first value if `prefersOption`, otherwise Reason.
  window.workbench.focusFirstInput = (prefersOption) => {
    if (findDialog()) return findDialog().querySelector("input[data-autofocus]:not(:disabled)")?.focus();
    if (document.activeElement.matches(TEXT_INPUT)) return;
    const optionInput = prefersOption && findOptionInputs()[0];
    (optionInput || findReasonInput())?.focus({ preventScroll: true });
    if (optionInput) optionInput.select();
  };

  // Send a character that was typed outside any input to the open tool. A number replaces the value that last had
  // the focus; anything else continues Reason.
  function focusInputForTyping(character) {
    const optionInputs = findOptionInputs(), reasonInput = findReasonInput();
    const lastOption = optionInputs.find((input) => input.dataset.field === lastToolField);
    const optionInput = /[\d.,+-]/.test(character) && (lastOption ?? (!reasonInput.value && optionInputs[0]));
    const input = optionInput || reasonInput;
    input.focus();
    input.setSelectionRange(optionInput ? 0 : input.value.length, input.value.length);
  }

  function handleEnter(target) {
    if (target.closest(".grid")) {
      target.click();
      return false;
    }
    if (target.dataset.enter) {
      send(target.dataset.enter);
      return false;
    }
    const isPressable = target.matches('a, summary, button:not(.tool[aria-pressed="true"])');
    if (findDialog() || isPressable || target.dataset.whenDone) return false;
    if (!target.matches(`${TEXT_INPUT}, [readonly]`)) {
      send("apply");
      return true;
    }
    // From any other input, Enter shows the preview and moves on: no edit is applied before its preview is visible.
    send();
    blurActiveElement();
    findReasonInput()?.focus();
    return true;
  }

  // Act on a key at the focused element. Return true if the browser's default action must not follow.
  function handleKey(event) {
    const target = document.activeElement, name = getShortcutName(event);
    const isUndoKey = ["mod+z", "mod+shift+z", "mod+y"].includes(name);
    const isTyping = target.matches(TEXT_INPUT) && !(isUndoKey && target.matches("[aria-haspopup]"));
    if (window.workbench.palette.isOpen()) return window.workbench.palette.handleKey(name);
    if (name in GLOBAL_SHORTCUTS) {
      GLOBAL_SHORTCUTS[name]();
      return true;
    }
    if (focus.moveWithinGroup(name)) return true;
    if (name === "Enter") return handleEnter(target);
    if (isTyping && name !== "Escape") return false;
    if (findDialog()) return isUndoKey;
    if (name === "Escape") {
      if (target.matches("input")) blurActiveElement();
      send("cancel");
      return false;
    }
    if (name.startsWith("Arrow") && target.closest("input, .grid, .side")) return false;
    // The inputs of a tool that has just closed stay on the page until the follow-up refresh.
    if (document.documentElement.dataset.tool && findReasonInput()) {
      if (isUndoKey) {
        send("explain_blocked_undo");
        return true;
      }
      if (isCharacter(event) && name !== " ") {
        focusInputForTyping(event.key);
        return false;
      }
    }
    if (name in PLAIN_SHORTCUTS) {
      PLAIN_SHORTCUTS[name]();
      return true;
    }
    const element = findVisibleShortcutElement(name);
    if (!element) return isUndoKey;
    if (element.matches("input")) {
      element.focus();
      return true;
    }
    if (target.matches("button, input")) blurActiveElement();
    element.click();
    return true;
  }

  // A key's meaning may depend on the reply to an earlier one: a tool may open, or a tab with the key's element.
  function shouldDeferKey(event) {
    if (window.workbench.palette.isOpen()) return window.workbench.palette.shouldDeferKey(getShortcutName(event));
    if (focus.isPending()) return true;
    if (document.activeElement.matches(TEXT_INPUT)) return false;
    return mayMoveFocus() || (isBusy() && !findVisibleShortcutElement(getShortcutName(event)));
  }

  function replayPendingKeys() {
    while (pendingKeys.length && !shouldDeferKey(pendingKeys[0])) {
      const event = pendingKeys.shift();
      if (handleKey(event) || !document.activeElement.matches(TEXT_INPUT)) continue;
      if (isCharacter(event)) document.execCommand("insertText", false, event.key);
      if (event.key === "Backspace") document.execCommand("delete");
    }
    if (pendingKeys.length) setTimeout(replayPendingKeys, RETRY_INTERVAL_MS);
  }

  function isDeferrable(event) {
    if (getShortcutName(event) in GLOBAL_SHORTCUTS) return true;
    if (window.workbench.palette.isOpen() && ["Enter", "ArrowDown", "ArrowUp"].includes(event.key)) return true;
    if (["Enter", " "].includes(event.key) && !pendingKeys.length) return !document.activeElement.matches("a, summary, button, input");
    return isCharacter(event) || ["Enter", "Escape", "Backspace"].includes(event.key) || findShortcutElements(getShortcutName(event)).length > 0;
  }

  document.addEventListener(
    "keydown",
    (event) => {
      inputAtUndo = event.target;
      const isInOpenDropdown = event.target.closest('[data-expanded="true"]') && !(getShortcutName(event) in GLOBAL_SHORTCUTS);
      if (event.isComposing || event.altKey || isInOpenDropdown) return;
      if (isDeferrable(event) && (pendingKeys.length || shouldDeferKey(event))) {
        event.preventDefault();
        if (pendingKeys.push(event) === 1) setTimeout(replayPendingKeys, RETRY_INTERVAL_MS);
      } else if (handleKey(event)) {
        event.preventDefault();
      }
    },
    true,
  );

  // The browser has one undo stack for the page, and would continue from the focused input into the previously edited one.
  document.addEventListener(
    "beforeinput",
    (event) => event.inputType.startsWith("history") && event.target !== inputAtUndo && event.preventDefault(),
    true,
  );
  document.addEventListener("focusin", ({ target }) => {
    if (target.matches(TEXT_INPUT) && target.closest(".tool-box")) lastToolField = target.dataset.field;
  });
  document.addEventListener("pointerdown", ({ target }) => (inputAtUndo = target), true);
})();
