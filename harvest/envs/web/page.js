// Runs in one frame. It lists the controls and text as an accessibility tree would, and finds one again by id.
([call, argument]) => {
  const MAX_ELEMENTS = 3000, MAX_OPTIONS = 300;
  const TAG_ROLES = { BUTTON: "button", TEXTAREA: "textbox", SUMMARY: "button" };
  const INPUT_ROLES = {
    checkbox: "checkbox", radio: "radio", range: "slider", file: "file",
    button: "button", submit: "button", reset: "button", image: "button",
  };
  const WIDGETS = new Set([
    "button", "link", "tab", "menuitem", "menuitemcheckbox", "menuitemradio", "option", "checkbox", "radio",
    "switch", "treeitem", "combobox", "textbox", "slider",
  ]);
  const FIELDS = new Set(["INPUT", "TEXTAREA", "SELECT"]);
  const state = (window[Symbol.for("harvest")] ??= {});
  state.ids ??= new WeakMap();
  state.nodes ??= [];
  const tidy = (text) => (text || "").replace(/\s+/g, " ").trim().slice(0, 2000);

  // Children and parents as they are drawn, through shadow roots and slots.
  const childrenOf = (node) =>
    node.tagName === "SLOT" && node.getRootNode().host
      ? node.assignedNodes({ flatten: true })
      : (node.shadowRoot || node).childNodes;
  const parentOf = (node) => {
    const parent = node.assignedSlot || node.parentNode;
    return parent instanceof ShadowRoot ? parent.host : parent;
  };
  const isDrawn = (node, style) => node.tagName !== "NOSCRIPT" && (style.display === "contents" || node.checkVisibility());
  const isVisible = (text) => getComputedStyle(parentOf(text)).visibility === "visible";
  // With `labels`, an icon or a picture counts by its label, as it does in the name of a control.
  const wordsOf = (node, labels) => {
    if (node.nodeType === Node.TEXT_NODE) return isVisible(node) ? node.data : "";
    if (node.nodeType !== Node.ELEMENT_NODE || FIELDS.has(node.tagName)) return "";
    const style = getComputedStyle(node);
    if (!isDrawn(node, style)) return "";
    const label = labels && (node.getAttribute("aria-label") || node.getAttribute("alt"));
    const text = label || Array.from(childrenOf(node), (child) => wordsOf(child, labels)).join("");
    return ["inline", "contents"].includes(style.display) && node.tagName !== "BR" ? text : ` ${text} `;
  };
  const textOf = (node) => wordsOf(node, true);
  const topAt = (x, y) => {
    let top = document.elementFromPoint(x, y), inner;
    while ((inner = top?.shadowRoot?.elementFromPoint(x, y)) && inner !== top) top = inner;
    return top;
  };
  const isOnTop = (node, box) => {
    const top = topAt(box.x + box.width / 2, box.y + box.height / 2);
    for (let each = top; each; each = parentOf(each)) if (each === node || each.control === node) return true;
    return Boolean(top) && top === node.getRootNode().host; // slotted text belongs to the host
  };
  const boxOf = (target) => Array.from(target.getClientRects()).find((box) => box.width >= 1 && box.height >= 1);

  const roleOf = (node, style) => {
    if (node.tagName === "INPUT") return INPUT_ROLES[node.type] || "textbox";
    if (node.tagName === "SELECT") return node.multiple || node.size > 1 ? "listbox" : "combobox";
    if (WIDGETS.has(node.getAttribute("role"))) return node.getAttribute("role");
    if (node.tagName === "A" && node.hasAttribute("href")) return "link";
    if (TAG_ROLES[node.tagName]) return TAG_ROLES[node.tagName];
    if (node.isContentEditable && !node.parentElement?.isContentEditable) return "textbox";
    const pointer = style.cursor === "pointer" && getComputedStyle(parentOf(node)).cursor !== "pointer";
    return node.tagName !== "LABEL" && (pointer || node.onclick || node.draggable) ? "item" : null;
  };
  // Many forms label a field only by the text before it, often in the neighbouring cell of a table.
  const textBefore = (node) => {
    for (let each = node, depth = 0; each && each.tagName !== "TR" && depth < 3; each = each.parentElement, depth++) {
      for (let other = each.previousSibling; other; other = other.previousSibling) {
        const field = FIELDS.has(other.tagName) ? other : other.querySelector?.("input, select, textarea");
        if (field && field.type !== "hidden") return field === other && other.type === "submit" ? tidy(other.value) : "";
        const text = tidy(textOf(other));
        if (text) return text.length <= 80 ? text : "";
      }
      if (each.tagName === "FORM") break;
    }
    return "";
  };
  const nameOf = (node, role) => {
    const ids = (node.getAttribute("aria-labelledby") || "").split(/\s+/);
    const given = tidy(ids.map((id) => node.getRootNode().getElementById(id)?.textContent).join(" "));
    if (given || node.getAttribute("aria-label")) return given || tidy(node.getAttribute("aria-label"));
    if (node.tagName === "INPUT" && role === "button") return tidy(node.value || node.alt || node.type);
    if (!FIELDS.has(node.tagName) && role !== "textbox") return tidy(textOf(node)) || tidy(node.title);
    const after = ["checkbox", "radio"].includes(role) && node.nextSibling ? textOf(node.nextSibling) : "";
    const names = [Array.from(node.labels || [], textOf).join(" "), node.placeholder, node.title, after];
    return names.map(tidy).find(Boolean) || textBefore(node) || (node.type === "password" ? "Password" : tidy(node.name));
  };
  const valueOf = (node, role) => {
    if (node.tagName === "SELECT") return Array.from(node.selectedOptions, (option) => option.label).join(", ");
    if (node.type === "password" || state.secretFields?.has(node)) return node.value && "••••••••";
    if (role === "file") return Array.from(node.files, (file) => file.name).join(", ");
    if (role === "textbox" && !FIELDS.has(node.tagName)) return node.innerText;
    return ["textbox", "slider"].includes(role) ? String(node.value ?? "") : "";
  };
  const idOf = (node) => {
    if (!state.ids.has(node)) state.ids.set(node, state.nodes.push(new WeakRef(node)));
    return String(state.ids.get(node));
  };
  const walk = (node, visit, inherited) => {
    for (const child of childrenOf(node)) {
      const passed = visit(child, inherited);
      if (passed !== undefined) walk(child, visit, passed);
    }
  };
  const find = (id) => {
    const node = state.nodes[id - 1]?.deref();
    return node?.isConnected ? node : null;
  };

  // Each row has the fields of an Element, in order.
  const observe = () => {
    const rows = [];
    const place = (box) => [box.x, box.y, box.width, box.height].map(Math.round);
    const addControl = (node, role) => {
      const box = boxOf(node);
      if (!box) return;
      const marked = ["aria-checked", "aria-selected"].some((name) => node.getAttribute(name) === "true");
      const usable = !node.matches(":disabled, [aria-disabled=true]");
      const focused = node === node.getRootNode().activeElement;
      rows.push([role, nameOf(node, role), ...place(box), usable, isOnTop(node, box), tidy(valueOf(node, role)),
        Boolean(node.checked) || marked, focused, idOf(node)]);
      for (const option of node.tagName === "SELECT" ? Array.from(node.options).slice(0, MAX_OPTIONS) : []) {
        rows.push(["option", tidy(option.label), ...place(box), false, false, "", option.selected, false, ""]);
      }
    };
    const addText = (node) => {
      const range = document.createRange();
      range.selectNodeContents(node);
      const box = boxOf(range);
      if (!box || !isVisible(node)) return;
      const showing = isOnTop(node.parentElement || parentOf(node), box);
      rows.push(["text", tidy(node.data), ...place(box), false, showing, "", false, false, ""]);
    };
    walk(document.body || document.documentElement, (node, insideControl) => {
      if (rows.length >= MAX_ELEMENTS) return;
      if (node.nodeType === Node.TEXT_NODE && !insideControl && tidy(node.data)) addText(node);
      if (node.nodeType !== Node.ELEMENT_NODE) return;
      const style = getComputedStyle(node);
      if (!isDrawn(node, style)) return;
      let role = style.visibility === "visible" ? roleOf(node, style) : null;
      if (role === "item" && insideControl) role = null;
      if (role) addControl(node, role);
      return FIELDS.has(node.tagName) ? undefined : insideControl || Boolean(role);
    }, false);
    return JSON.stringify({ title: document.title, rows }); // one string crosses the driver much faster
  };

  // Scrolls it into view if need be, and says where it is, or why it cannot be reached.
  const aim = (id) => {
    const node = find(id);
    if (!node || !boxOf(node)) return "is no longer on the page";
    if (node.matches(":disabled")) return "is disabled";
    if (!isOnTop(node, boxOf(node)) || window !== top) {
      node.scrollIntoView({ block: window === top ? "center" : "nearest", inline: "nearest", behavior: "instant" });
    }
    const box = boxOf(node);
    return isOnTop(node, box) ? [box.x + box.width / 2, box.y + box.height / 2] : "is covered by something else";
  };

  const settle = async () => {
    if (matchMedia("(scripting: none)").matches) return document.readyState; // no timer would ever fire
    const after = (milliseconds) => new Promise((resume) => setTimeout(resume, milliseconds));
    const frame = () => new Promise(requestAnimationFrame);
    await Promise.race([frame().then(frame), after(250)]);
    const moving = document.getAnimations().filter((each) => each.effect?.getComputedTiming().endTime < Infinity);
    await Promise.race([Promise.allSettled(moving.map((each) => each.finished)), after(1000)]);
    return document.readyState;
  };

  // Takes secrets off the screen, given as pairs of placeholder and value.
  const hide = (secrets) =>
    walk(document.documentElement, (node) => {
      for (const [placeholder, value] of secrets) {
        if (node.data?.includes?.(value)) node.data = node.data.replaceAll(value, () => placeholder);
        if (FIELDS.has(node.tagName) && node.value.includes(value)) node.style.webkitTextSecurity = "disc";
      }
      return true;
    }, true);

  const text = () => wordsOf(document.body || document.documentElement, false).replace(/\s+/g, " ");
  return { observe, aim, find, settle, hide, text, lastUsed: () => state.lastUsed || 0 }[call](argument);
}
