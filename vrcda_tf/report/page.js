/* Sorts and searches the report's gallery, and opens a photo word by word with components.js. */
(() => {
  "use strict";

  const get = (selector) => document.querySelector(selector);
  const [form, list, dialog] = ["#controls", "#cards", "dialog"].map(get);
  const { query, scope, order, references, count } = form.elements;
  const mean = (values) => values.reduce((sum, value) => sum + value, 0) / (values.length || 1);
  const folded = (text) => text.normalize("NFKC").toLowerCase().replace(/\s+/g, " ");

  const cards = JSON.parse(get("#explanations").textContent).map((explanations, position) => {
    const element = list.children[position];
    const sureness = mean(explanations.flatMap((explanation) => explanation.probabilities));
    return { element, explanations, sureness, button: element.querySelector(".name"), ciders: JSON.parse(element.dataset.ciders) };
  });
  let shown = cards; // Those that fit the search, in order.
  let current; // The one in the dialog.

  // The gallery.

  const by = (key) => (a, b) => key(a) - key(b);
  const names = new Intl.Collator(undefined, { numeric: true });
  const ORDERS = {
    best: by(({ ciders }) => -mean(ciders)),
    worst: by(({ ciders }) => mean(ciders)),
    a: by(({ ciders }) => ciders[1] - ciders[0]),
    b: by(({ ciders }) => ciders[0] - ciders[1]),
    unsure: by(({ sureness }) => sureness),
    name: (a, b) => names.compare(a.button.textContent, b.button.textContent),
  };

  function arrange() {
    const terms = [...folded(query.value).matchAll(/["“]([^"”]*)["”]?|\S+/g)].map(([word, phrase]) => phrase ?? word);
    shown = cards.filter(({ element }) => {
      const texts = [...element.querySelectorAll(scope.value)].map((part) => folded(part.textContent));
      return terms.every((term) => texts.some((text) => text.includes(term)));
    }).sort(ORDERS[order.value]);
    list.replaceChildren(...shown.map((card) => card.element));
    list.classList.toggle("brief", !references.checked);
    count.value = `${shown.length} of ${cards.length} shown`;
  }

  form.addEventListener("input", arrange);
  form.addEventListener("submit", (event) => event.preventDefault());
  for (const card of cards) {
    // Dragging over a caption to copy it is no click.
    card.element.addEventListener("click", ({ target }) => (target === card.button || getSelection().isCollapsed) && open(card));
  }
  arrange();

  // One photo.

  function open(card) {
    if (!card) return;
    current = card;
    const copies = (selector) => [...card.element.querySelectorAll(selector)].map((part) => part.cloneNode(true));
    const place = shown.indexOf(card);
    get("#title").textContent = card.button.textContent;
    get("#place").textContent = `${place + 1} of ${shown.length}`;
    get("#previous").ariaDisabled = place === 0;
    get("#next").ariaDisabled = place === shown.length - 1;
    get("#truth").replaceChildren(...copies(".references"));
    dialog.querySelectorAll(".runs > section").forEach((section, run) => {
      section.querySelector("h3 > :last-child").replaceWith(copies(".cider")[run]);
      vrcda.draw(section.lastChild, card.explanations[run], card.element.querySelector("img")?.src);
    });
    if (dialog.open && document.activeElement.closest("nav")) return; // Enter can press Next again.
    if (!dialog.open) dialog.showModal();
    (dialog.querySelector("[aria-checked=true]") ?? get("#close")).focus({ preventScroll: true });
    dialog.scrollTop = 0;
  }

  const turn = (step) => open(shown[shown.indexOf(current) + step]);
  get("#previous").addEventListener("click", () => turn(-1));
  get("#next").addEventListener("click", () => turn(1));
  get("#close").addEventListener("click", () => dialog.close());
  dialog.addEventListener("close", () => current.button.focus());

  // Keys.

  function step(key) {
    const columns = getComputedStyle(list).gridTemplateColumns.split(" ").length;
    return { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columns, ArrowDown: columns }[key];
  }

  addEventListener("keydown", (event) => {
    const { key, target } = event;
    if (event.altKey || event.ctrlKey || event.metaKey || target === query) return;
    const place = shown.findIndex((card) => card.button === target);
    if (dialog.open && /^[np]$/i.test(key)) turn(/n/i.test(key) ? 1 : -1);
    else if (!dialog.open && key === "/") query.focus();
    else if (place >= 0 && step(key)) shown[place + step(key)]?.button.focus();
    else return;
    event.preventDefault();
  });
})();
