/* What a model did at each word of one caption. It needs components.css, and nothing else.
 *
 *   vrcda.draw(parent, explanation, photo)
 *
 * replaces the children of the element `parent`. `explanation` is the object that explanation.py's `explain`
 * makes, and `photo` is a URL (data: and blob: work) or null.
 *
 * The photo is plain at first. Pointing at a word previews its attention. A click or an arrow key chooses a word,
 * and it stays chosen until another is, or until it or the photo is clicked.
 *
 * Text is never read as markup, and no style attribute is written, so a strict content policy is no obstacle.
 */
var vrcda = (() => {
  "use strict";

  const FIELD = 96; // The side, in pixels, at which attention is painted.
  const OUTLINED = 3; // Boxes a word.
  // Red, green, blue and opacity, from no attention up to a word's peak, where the photo's colours show.
  const HEAT = [[14, 16, 48, 150], [84, 30, 120, 120], [230, 84, 60, 95], [255, 176, 40, 70], [255, 244, 170, 40]];
  const VEIL = [[12, 14, 30, 175], [12, 14, 30, 70], [12, 14, 30, 0]];

  const percent = (share) => `${share > 0 && share < 0.005 ? "<1" : Math.round(100 * share)}%`;

  /** An HTML element, or an SVG one if the tag starts with "svg:". Attributes that start with "--" are styles. */
  function element(tag, attributes = {}, ...children) {
    const made = tag.startsWith("svg:")
      ? document.createElementNS("http://www.w3.org/2000/svg", tag.slice(4))
      : document.createElement(tag);
    for (const [name, value] of Object.entries(attributes)) {
      if (name.startsWith("--")) made.style.setProperty(name, value);
      else made.setAttribute(name, value);
    }
    made.append(...children.flat().filter(Boolean));
    return made;
  }

  const part = (tag, name, attributes, ...children) => element(tag, { class: `vrcda-${name}`, ...attributes }, ...children);
  const figure = (title, note, body) =>
    element("figure", {}, element("figcaption", {}, element("b", {}, title), " ", note), body);

  // Where the model looked.

  function canvas(width, height) {
    return element("canvas", { width, height }).getContext("2d", { willReadFrequently: true });
  }

  /** A grid's levels, smoothly enlarged, in the red channel of FIELD × FIELD pixels. */
  function gridField(levels, [rows, columns]) {
    const [small, large] = [canvas(columns, rows), canvas(FIELD, FIELD)];
    const pixels = Uint8ClampedArray.from([...levels].flatMap((level) => [level, 0, 0, 255]));
    small.putImageData(new ImageData(pixels, columns), 0, 0);
    large.imageSmoothingQuality = "high";
    large.drawImage(small.canvas, 0, 0, FIELD, FIELD);
    return large.getImageData(0, 0, FIELD, FIELD).data.filter((_, i) => i % 4 === 0);
  }

  /** At each of FIELD × FIELD pixels, the summed levels of the boxes that cover it. */
  function boxField(levels, boxes) {
    const field = new Float32Array(FIELD * FIELD);
    boxes.forEach((box, region) => {
      const [left, top, right, bottom] = box.map((side) => Math.round(FIELD * side));
      for (let y = top; y < bottom; y++) for (let x = left; x < right; x++) field[y * FIELD + x] += levels[region];
    });
    return field;
  }

  function paint(field, ramp) {
    const peak = field.reduce((a, b) => Math.max(a, b), 1);
    const image = new ImageData(FIELD, FIELD);
    field.forEach((value, pixel) => {
      const place = (value / peak) * (ramp.length - 1);
      const low = Math.min(Math.floor(place), ramp.length - 2);
      for (let c = 0; c < 4; c++) image.data[4 * pixel + c] = ramp[low][c] + (place - low) * (ramp[low + 1][c] - ramp[low][c]);
    });
    const pen = canvas(FIELD, FIELD);
    pen.putImageData(image, 0, 0);
    return pen.canvas;
  }

  /** The elements that show one word's attention: a heat map, boxes, or a bar a region if places are unknown. */
  function overlay({ attention, peaks, grid, boxes }, word) {
    if (!attention || word === undefined) return [];
    const levels = Uint8Array.from(atob(attention[word]), (byte) => byte.charCodeAt(0));
    if (grid) return [paint(gridField(levels, grid), HEAT)];
    if (!boxes) {
      const d = [...levels].map((level, region) => `M${region} 255v${-level}h.8V255z`).join("");
      const frame = { viewBox: `0 0 ${levels.length} 255`, preserveAspectRatio: "none" };
      return [part("svg:svg", "bars", frame, element("svg:path", { d }))];
    }
    const strongest = [...levels.keys()].sort((a, b) => levels[b] - levels[a]).slice(0, OUTLINED);
    const outlines = strongest.filter((region) => levels[region] > 25).map((region) => {
      const [x1, y1, x2, y2] = boxes[region];
      const level = levels[region] / 255;
      const place = { "--x": x1, "--y": y1, "--width": x2 - x1, "--height": y2 - y1, "--level": level };
      return part("span", "box", place, element("span", {}, percent(level * peaks[word])));
    });
    return [paint(boxField(levels, boxes), VEIL), ...outlines.reverse()];
  }

  function picture(photo, alt, ...layers) {
    return part("span", "picture", {}, photo ? element("img", { src: photo, alt }) : part("span", "blank"), part("span", "layers", {}, ...layers));
  }

  function attentionNote({ grid, boxes, beta }) {
    const where = grid
      ? `Attention over the ${grid.join(" × ")} grid, brightest at each word's peak.`
      : boxes
        ? `Attention over ${boxes.length} boxes, the strongest outlined.`
        : "These regions have no known places, so each is a bar.";
    return beta ? `${where} The gate β is high where a word relies on the words before it, not on the photo.` : where;
  }

  // The words.

  /** A sentence as it reads, with each word in an element that `mark` makes. */
  function sentence(text, words, mark) {
    const pieces = [];
    words.forEach((word, position) => {
      const start = text.indexOf(word);
      if (start < 0) return; // Such as -lrb-, which reads as a bracket.
      pieces.push(text.slice(0, start), mark(word, position));
      text = text.slice(start + word.length);
    });
    return element("span", { dir: "auto" }, pieces, text);
  }

  /** How likely the caption is to have no plain error, if the model says. */
  function confidence({ confidence: chance, doubtful }) {
    if (chance === undefined) return null;
    return part("small", doubtful ? "doubtful" : "confidence", {}, ` ${doubtful ? "Doubtful: " : ""}${percent(chance)} sure`);
  }

  function tile(explanation, photo, word) {
    const beta = explanation.beta?.[word];
    return part(
      "button", "tile", { type: "button", role: "radio", "data-word": word },
      explanation.attention && picture(photo, "", overlay(explanation, word)),
      element("b", {}, explanation.words[word]),
      beta !== undefined && part("span", "gate", { "--level": beta }, ` β ${beta.toFixed(2)}`),
    );
  }

  function tree({ words, distances, tree: root }) {
    const leaf = (word) =>
      part("span", "leaf", { "data-word": word }, element("span", {}, words[word]), element("small", {}, distances[word].toFixed(2)));
    const node = (at) => part("span", "node", {}, Array.isArray(at) ? part("span", "pair", {}, at.map(node)) : leaf(at));
    const text = (at) => (Array.isArray(at) ? `(${at.map(text).join(" ")})` : words[at]);
    const drawn = part("div", "tree", { role: "img", "aria-label": text(root), tabindex: 0 }, node(root));
    drawn.classList.toggle("vrcda-long", words.length > 12); // It then has a row to itself.
    return drawn;
  }

  function treeNote({ departure }) {
    const shape = departure ? `${percent(departure)} of its brackets differ from right-branching.` : "It is right-branching.";
    return `From ON-LSTM's distances, shown under the words. ${shape}`;
  }

  function readout({ words, probabilities, peaks, beta }, word) {
    if (word === undefined) return words.length ? ["Choose a word, or press → to go through them."] : [];
    const facts = [`probability ${percent(probabilities[word])}`];
    if (peaks) facts.push(`top region ${percent(peaks[word])}`);
    if (beta) facts.push(`β ${beta[word].toFixed(2)}`);
    return [element("b", {}, words[word]), ` ${facts.join(" · ")}`];
  }

  // The whole drawing, and choosing a word in it.

  const keyHandlers = new WeakMap(); // By the element that was drawn into.
  let lastUsed; // That element of the drawing in which a word was last chosen.

  /** Scrolls a row sideways to the element in it, and leaves the page where it is. */
  function reveal(row, item) {
    if (!item) return;
    const [outer, inner] = [row, item].map((at) => at.getBoundingClientRect());
    row.scrollLeft += Math.min(inner.left - outer.left - 24, 0) + Math.max(inner.right - outer.right + 24, 0);
  }

  function layout(explanation, photo) {
    const { caption, words, draft } = explanation;
    const line = (name, label, ...text) => part("p", name, {}, draft !== undefined && part("span", "label", {}, label), text);
    const marked = (text, position) => element("span", { "data-word": position }, text);
    const tiles = part("div", "tiles", { role: "radiogroup", "aria-label": "Words", tabindex: -1 }, words.map((_, word) => tile(explanation, photo, word)));
    const written = words.length > 0;
    return part(
      "div", "layout", {},
      part(
        "div", "stage", {},
        line("caption", "Final", written ? sentence(caption, words, marked) : element("i", {}, "The caption is empty."), confidence(explanation)),
        part("div", "view", {}, picture(photo, caption), part("p", "readout", { "aria-live": "polite" })),
      ),
      draft !== undefined && line("draft", "Draft", element("span", { dir: "auto" }, draft)),
      written && (explanation.attention ? figure("Where it looked.", attentionNote(explanation), tiles) : figure("Words.", "This model gives no attention weights.", tiles)),
      part(
        "div", "bottom", {},
        explanation.distances && figure("Induced tree.", treeNote(explanation), tree(explanation)),
      ),
    );
  }

  function draw(parent, explanation, photo = null) {
    const root = element("div", { class: "vrcda" }, layout(explanation, photo));
    const all = (selector) => [...root.querySelectorAll(selector)];
    const [large, facts] = root.querySelector(".vrcda-view").children;
    const tiles = all(".vrcda-tile");
    let chosen; // The word that a click or a key holds.
    let shown = null; // That word, or else the one under the pointer. Undefined is none.

    function show(word) {
      if (word === shown) return;
      shown = word;
      large.lastChild.replaceChildren(...overlay(explanation, word));
      facts.replaceChildren(...readout(explanation, word));
      for (const at of all("[data-word]")) at.classList.toggle("vrcda-chosen", +at.dataset.word === word);
    }

    function choose(word) {
      show((chosen = word));
      tiles.forEach((at, position) => {
        at.tabIndex = position === (word ?? 0) ? 0 : -1;
        at.setAttribute("aria-checked", position === word);
      });
      if (word === undefined) return;
      lastUsed = parent;
      tiles[word].focus({ preventScroll: true });
      for (const row of all(".vrcda-tiles, .vrcda-tree")) reveal(row, row.querySelector(".vrcda-chosen"));
    }

    function wordAt(target) {
      const at = target.closest("[data-word]");
      return at ? +at.dataset.word : undefined;
    }

    root.addEventListener("pointermove", ({ target, pointerType }) => {
      // The gaps between words keep the preview, so that the photo does not flash.
      const between = target.closest(".vrcda-caption [dir], .vrcda-tiles") ? shown : undefined;
      if (pointerType !== "touch") show(chosen ?? wordAt(target) ?? between);
    });
    root.addEventListener("pointerleave", () => show(chosen));
    root.addEventListener("click", ({ target }) => {
      const word = wordAt(target);
      if (word !== undefined || large.contains(target)) choose(word === chosen ? undefined : word);
    });
    keyHandlers.set(parent, (key, inTiles) => {
      const last = tiles.length - 1;
      const [previous, next] = [(chosen ?? last + 1) - 1, (chosen ?? -1) + 1];
      // Away from the tiles, the other four keys scroll the page as usual.
      const word = { ArrowLeft: previous, ArrowRight: next, ...(inTiles && { ArrowUp: previous, ArrowDown: next, Home: 0, End: last }) }[key];
      if (word === undefined || last < 0) return false;
      choose(Math.max(0, Math.min(last, word)));
      return true;
    });
    large.firstChild.addEventListener("load", ({ target }) => root.style.setProperty("--shape", target.naturalWidth / target.naturalHeight));
    choose(undefined);
    parent.replaceChildren(root);
  }

  // The arrow keys work wherever the focus is: in the drawing that holds it, or the last one used, or the first.
  addEventListener("keydown", (event) => {
    const { key, target } = event;
    if (event.altKey || event.ctrlKey || event.metaKey || event.shiftKey || target.closest?.("input:not([type=file]), select, textarea")) return;
    const parents = [...document.querySelectorAll(".vrcda")].filter((root) => root.offsetWidth && !root.closest("[inert]")).map((root) => root.parentElement);
    const parent = parents.find((at) => at.contains(target)) ?? (parents.includes(lastUsed) ? lastUsed : parents[0]);
    if (keyHandlers.get(parent)?.(key, target.closest?.(".vrcda-tiles"))) event.preventDefault();
  });

  return { confidence, draw, element };
})();
