/* Sorts the report's gallery, searches it with search.js, and opens a photo word by word with components.js. */
(() => {
  "use strict";

  const get = (selector) => document.querySelector(selector);
  const [form, list, dialog] = ["#controls", "#cards", "dialog"].map(get);
  const { query, scope, order, references, count } = form.elements;
  const mean = (values) => values.reduce((sum, value) => sum + value, 0) / (values.length || 1);
  const SCOPES = { all: ".caption, .references li, .name", captions: ".caption", references: ".references li", names: ".name" };

  const cards = JSON.parse(get("#explanations").textContent).map((explanations, position) => {
    const element = list.children[position];
    // Word probabilities are on another scale, so they count only if no run gives a confidence.
    const confidences = explanations.flatMap((explanation) => explanation.confidence ?? []);
    const confidence = Math.min(...(confidences.length ? confidences : explanations.map(({ probabilities }) => mean(probabilities))));
    const texts = [...element.querySelectorAll(SCOPES.all)].map((part) => search.text(part, part.matches(SCOPES.names)));
    return { element, explanations, confidence, texts, button: element.querySelector(".name"), ciders: JSON.parse(element.dataset.ciders) };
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
    unsure: by(({ confidence }) => confidence),
    name: (a, b) => names.compare(a.button.textContent, b.button.textContent),
  };

  function arrange() {
    const terms = search.terms(query.value);
    shown = cards.filter(({ texts }) => search.highlight(texts, terms, SCOPES[scope.value])).sort(ORDERS[order.value]);
    list.replaceChildren(...shown.map((card) => card.element));
    list.classList.toggle("brief", !references.checked);
    count.value = `${shown.length} of ${cards.length} shown`;
  }

  form.addEventListener("input", ({ target }) => {
    arrange();
    // The controls stay at the top of the window, so the list's start may be hidden above them.
    if (target !== references) scrollBy(0, Math.min(0, list.getBoundingClientRect().top - form.getBoundingClientRect().bottom));
    record();
  });
  form.addEventListener("submit", (event) => event.preventDefault());
  for (const card of cards) {
    // Dragging over a caption to copy it is no click.
    const isCopying = (target) => !getSelection().isCollapsed && card.element.contains(getSelection().anchorNode) && !target.matches("img, button");
    card.element.addEventListener("click", ({ target }) => isCopying(target) || open(card));
  }

  // The curves. A touch or the arrow keys choose an epoch.

  for (const figure of document.querySelectorAll(".phases figure")) {
    const [chart, readout, points] = [figure.querySelector("svg"), figure.querySelector("output"), [...figure.querySelectorAll("circle")]];
    const places = [...new Set(points.map((point) => point.cx.baseVal.valueInSpecifiedUnits))].sort((a, b) => a - b);
    let chosen = -1;
    function choose(place) {
      chosen = Math.max(0, Math.min(places.length - 1, place));
      const here = points.filter((point) => point.cx.baseVal.valueInSpecifiedUnits === places[chosen]);
      for (const point of points) point.classList.toggle("chosen", here.includes(point));
      readout.value = here.map((point) => `${point.parentElement.dataset.run} ${point.textContent}`.trim()).join(" · ");
    }
    chart.addEventListener("click", ({ clientX }) => {
      const { left, width } = chart.getBoundingClientRect();
      const gaps = places.map((place) => Math.abs(place - (100 * (clientX - left)) / width));
      choose(gaps.indexOf(Math.min(...gaps)));
    });
    chart.addEventListener("keydown", ({ key }) => /^Arrow(Left|Right)$/.test(key) && choose(chosen + (key === "ArrowLeft" ? -1 : 1)));
  }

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
    const onButton = dialog.open && document.activeElement.closest("nav"); // Enter can then press Next again.
    if (!dialog.open) dialog.showModal();
    if (!onButton) (dialog.querySelector(".vrcda-tiles") ?? get("#close")).focus({ preventScroll: true });
    dialog.scrollTop = 0;
    record();
  }

  const turn = (step) => open(shown[shown.indexOf(current) + step]);
  get("#previous").addEventListener("click", () => turn(-1));
  get("#next").addEventListener("click", () => turn(1));
  get("#close").addEventListener("click", () => dialog.close());
  dialog.addEventListener("close", () => {
    current.button.focus();
    record();
  });

  // The browser's history. The address holds the search and the order. An open photo is one more entry, so that
  // Back closes it.

  const fields = { search: query, in: scope, order };
  const DEFAULTS = { search: "", in: "all", order: "best" };
  let goingBack = false; // Until `history.back` is done, the entries must be left alone.

  /** Brings the history up to date with the page. */
  function record() {
    if (goingBack) return;
    const onPhoto = history.state?.photo !== undefined;
    if (dialog.open) {
      history[onPhoto ? "replaceState" : "pushState"]({ photo: cards.indexOf(current) }, "");
    } else if (onPhoto) {
      goingBack = true;
      history.back();
    } else {
      const values = Object.entries(fields).map(([name, field]) => [name, field.value]);
      const hash = new URLSearchParams(values.filter(([name, value]) => value !== DEFAULTS[name]));
      if (!references.checked) hash.set("references", "no");
      history.replaceState(null, "", `${location.href.split("#")[0]}#${hash}`.replace(/#$/, ""));
    }
  }

  /** Sets the controls from the address. */
  function restore() {
    const hash = new URLSearchParams(location.hash.slice(1));
    for (const [name, field] of Object.entries(fields)) {
      field.value = DEFAULTS[name];
      field.value = hash.get(name) ?? DEFAULTS[name];
    }
    scope.value ||= DEFAULTS.in; // The address named none of its options.
    references.checked = hash.get("references") !== "no";
    arrange();
  }

  addEventListener("popstate", ({ state }) => {
    if (goingBack) {
      goingBack = false;
      record();
    } else {
      restore();
      if (state?.photo === undefined) dialog.close();
      else open(cards[state.photo]);
    }
    // The browser is about to scroll to the photo that was opened, and Next may have led far from it.
    setTimeout(() => current?.button.matches(":focus") && current.button.scrollIntoView({ block: "nearest" }));
  });
  restore();
  record();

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
