// Runs first in every frame. `secrets` are pairs of placeholder and value.
(secrets) => {
  const state = (window[Symbol.for("harvest")] ??= {});
  const use = () => (state.lastUsed = Date.now());
  for (const name of ["pointerdown", "keydown", "input", "pageshow"]) addEventListener(name, use, true);

  // A blinking caret would pass for an action's effect.
  const style = new CSSStyleSheet();
  style.replaceSync("* { caret-color: transparent !important; }");
  document.adoptedStyleSheets = [...document.adoptedStyleSheets, style];

  // The agent types the placeholder, by whatever means, and the page's own listeners see the secret.
  state.secretFields = new WeakSet();
  const setValue = Object.getOwnPropertyDescriptor(HTMLInputElement.prototype, "value").set;
  addEventListener("input", (event) => {
    const field = event.composedPath()[0];
    for (const [placeholder, value] of field.type === "password" ? secrets : []) {
      if (!field.value.includes(placeholder)) continue;
      setValue.call(field, field.value.replaceAll(placeholder, () => value));
      state.secretFields.add(field);
      field.style.webkitTextSecurity = "disc"; // in case the page offers to show it
    }
  }, true);
}
