// Draws any laid-out scene as SVG. Stepping and pointing happen here and never call Python.
// Text only ever enters the page through textContent, so it cannot become markup.

const SVG = "http://www.w3.org/2000/svg";
const LIT_OPACITY = 0.8;
const LIT_BORDER = 1.6;
const PLAY_INTERVAL_MS = 900;

function shape(tag, attributes, parent) {
  const node = document.createElementNS(SVG, tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  parent?.append(node);
  return node;
}

function element(tag, className, parent, text = "") {
  const node = Object.assign(document.createElement(tag), { className, textContent: text });
  parent.append(node);
  return node;
}

const colourOf = (scene, role) => scene.colours[role] ?? `var(--kb-${role})`;

function cellCorner(grid, cell) {
  return [grid.xs[cell % grid.xs.length], grid.ys[Math.floor(cell / grid.perRow)]];
}

function cellOutline(grid, cell, grow = 0) {
  const [x, y] = cellCorner(grid, cell);
  const [width, height] = grid.cell.map((side) => side + 2 * grow);
  return `M${x - grow} ${y - grow}h${width}v${height}h${-width}z`;
}

// One path for each colour and one text element for each row: far fewer nodes than cells.
function drawCells(scene, grid, cells, parent, opacityOf, ink) {
  const fills = new Map();
  const rows = new Map();
  const advance = 0.602 * grid.size;
  for (const cell of cells) {
    const key = `${grid.palette[grid.roles[cell]]} ${opacityOf(cell)}`;
    fills.set(key, (fills.get(key) ?? "") + cellOutline(grid, cell));
    const letters = [...(grid.texts[cell] ?? "")];
    const [x, y] = cellCorner(grid, cell);
    if (letters.length && !rows.has(y)) rows.set(y, { xs: [], text: "" });
    letters.forEach((letter, n) => {
      rows.get(y).xs.push((x + grid.cell[0] / 2 + advance * (n - letters.length / 2)).toFixed(1));
      rows.get(y).text += letter;
    });
  }
  for (const [key, d] of fills) {
    const [role, opacity] = key.split(" ");
    shape("path", { d, "fill-opacity": opacity }, parent).style.fill = colourOf(scene, role);
  }
  for (const [y, { xs, text }] of rows) {
    const baseline = y + grid.cell[1] / 2 + 0.36 * grid.size;
    const attributes = { x: xs.join(" "), y: baseline, "font-size": grid.size, class: "kb-mono" };
    Object.assign(shape("text", attributes, parent), { textContent: text }).style.fill = ink;
  }
}

const isThere = (grid, cell) => Boolean(grid.palette[grid.roles[cell]]);

const MARKS = {
  grid(scene, grid, parent) {
    const cells = [...grid.roles.keys()].filter((cell) => isThere(grid, cell));
    drawCells(scene, grid, cells, parent, (cell) => grid.percent[cell] / 100, "var(--kb-ink)");
  },
  text(scene, { x, y, text, size, anchor, role, mono, bold, upright }, parent) {
    const node = shape("text", { x, y: y + 0.36 * size, "font-size": size }, parent);
    node.setAttribute("text-anchor", anchor);
    if (mono) node.setAttribute("class", "kb-mono");
    if (bold) node.setAttribute("font-weight", "bold");
    if (upright) node.setAttribute("transform", `rotate(-90 ${x} ${y})`);
    node.style.fill = colourOf(scene, role);
    node.textContent = text;
  },
  rect(scene, { box: [x, y, width, height], role, fill }, parent) {
    const node = shape("rect", { x, y, width, height, "fill-opacity": fill }, parent);
    node.style[fill ? "fill" : "stroke"] = colourOf(scene, role);
    node.setAttribute("stroke-width", 2);
  },
  line(scene, { points, role, width, dashed }, parent) {
    const node = shape("polyline", { points: points.join(" "), fill: "none" }, parent);
    Object.assign(node.style, { stroke: colourOf(scene, role), strokeWidth: width });
    if (dashed) node.setAttribute("stroke-dasharray", "5 3");
  },
  dots(scene, { points, role, radius: r }, parent) {
    const circle = ([x, y]) => `M${x - r} ${y}a${r} ${r} 0 1 0 ${2 * r} 0a${r} ${r} 0 1 0 ${-2 * r} 0`;
    shape("path", { d: points.map(circle).join("") }, parent).style.fill = colourOf(scene, role);
  },
};

// One panel on the page: its marks, then layers for its notes and its lit cells.
class PanelView {
  constructor(scene, id, drawing, parent) {
    Object.assign(this, { scene, id, drawing });
    this.grid = drawing.marks.find((mark) => mark.mark === "grid");
    this.node = shape("g", { "data-panel": id }, parent);
    for (const mark of drawing.marks) MARKS[mark.mark](scene, mark, this.node);
    this.notesLayer = shape("g", {}, this.node);
    this.litLayer = shape("g", {}, this.node);
  }

  moveTo(x, y) {
    Object.assign(this, { x, y });
    this.node.setAttribute("transform", `translate(${x} ${y})`);
  }

  cellAt(x, y) {
    const { grid } = this;
    if (!grid) return -1;
    const within = (offset, side) => offset >= 0 && offset < side + 1;
    return grid.roles.findIndex((_, cell) => {
      const [left, top] = cellCorner(grid, cell);
      const inside = within(y - this.y - top, grid.cell[1]) && within(x - this.x - left, grid.cell[0] - 0.1);
      return inside && isThere(grid, cell);
    });
  }

  // Lit cells are redrawn on white over one merged border, so they stand out in either theme.
  light(numbers) {
    const { grid, litLayer } = this;
    const cells = grid ? [...numbers].filter((n) => isThere(grid, n)).sort((a, b) => a - b) : [];
    if (this.node.dataset.lit === cells.join()) return;
    this.node.dataset.lit = cells.join();
    litLayer.replaceChildren();
    if (!cells.length) return;
    const outline = (grow) => cells.map((cell) => cellOutline(grid, cell, grow)).join("");
    if (grid.percent.every((percent) => percent === 0)) {
      drawCells(this.scene, grid, cells, litLayer, () => 0.3, "none");
      return;
    }
    shape("path", { d: outline(LIT_BORDER) }, litLayer).style.fill = "var(--kb-ink)";
    shape("path", { d: outline(0), fill: "white" }, litLayer);
    const opacityOf = (cell) => (grid.shaded ? grid.percent[cell] / 100 : LIT_OPACITY);
    drawCells(this.scene, grid, cells, litLayer, opacityOf, "black");
  }

  write(replacement) {
    const { notes } = this.drawing;
    const rows = replacement ?? notes?.rows;
    if (!notes || rows === this.rows) return;
    this.rows = rows;
    this.notesLayer.replaceChildren();
    rows.forEach(([text, role], n) => {
      const y = notes.y + n * notes.pitch;
      if (role) MARKS.rect(this.scene, { box: [0, y - 5, 10, 10], role, fill: 0.7 }, this.notesLayer);
      MARKS.text(this.scene, { ...notes, y, text, anchor: "start", role: "ink" }, this.notesLayer);
    });
  }
}

class Stepper {
  constructor(parent, goTo) {
    this.node = element("div", "kb-stepper", parent);
    const button = (text, label, action) => {
      const node = element("button", "", this.node, text);
      Object.assign(node, { title: label, ariaLabel: label, onclick: action });
      return node;
    };
    button("‹", "Previous step", () => goTo(this.frame - 1));
    button("›", "Next step", () => goTo(this.frame + 1));
    this.playButton = button("Play", "Play or pause", () => this.play(!this.timer));
    this.slider = Object.assign(element("input", "", this.node), { type: "range", ariaLabel: "Step" });
    this.slider.oninput = () => goTo(Number(this.slider.value));
    this.counter = element("span", "kb-counter", this.node);
    this.goTo = goTo;
  }

  show(frame, count) {
    Object.assign(this, { frame, count });
    this.node.hidden = count < 2;
    Object.assign(this.slider, { max: count - 1, value: frame });
    this.counter.textContent = `step ${frame + 1} of ${count}  (← → keys)`;
    if (frame === count - 1) this.play(false);
  }

  play(playing) {
    clearInterval(this.timer);
    if (playing && this.frame === this.count - 1) this.goTo(0);
    this.timer = playing && setInterval(() => this.goTo(this.frame + 1), PLAY_INTERVAL_MS);
    this.playButton.textContent = playing ? "Pause" : "Play";
  }
}

export class SceneView {
  constructor(parent, onClick = null) {
    this.node = Object.assign(element("div", "kb-scene", parent), { tabIndex: 0 });
    // Keeps JupyterLab from treating the arrow keys as its own.
    this.node.dataset.lmSuppressShortcuts = "true";
    this.stepper = new Stepper(this.node, (frame) => this.goTo(frame));
    this.message = Object.assign(element("div", "kb-message", this.node), { role: "alert" });
    element("div", "kb-busy", this.node, "Working… (the first run compiles)");
    this.svg = shape("svg", { role: "img" }, this.node);
    this.panels = new Map();
    this.onClick = onClick;
    this.svg.onpointermove = (event) => this.point(this.targetOf(event));
    this.svg.onpointerleave = () => this.point(null);
    this.svg.onclick = (event) => this.click(this.targetOf(event));
    this.node.onkeydown = (event) => this.press(event);
  }

  // A scene, or {message} in its place: an old picture never stays beside new controls.
  show(scene) {
    const sameSteps = scene.frames?.length === this.scene?.frames.length && scene.start === this.scene?.start;
    this.shown = scene;
    this.message.textContent = scene.message ?? "";
    this.svg.replaceChildren();
    this.panels.clear();
    this.pointed = this.pinned = null;
    this.scene = scene.frames ? scene : null;
    this.svg.style.display = this.scene ? "" : "none";
    if (!this.scene) return this.stepper.show(0, 1);
    this.svg.setAttribute("viewBox", `0 0 ${scene.width} ${scene.height}`);
    this.goTo(sameSteps ? this.frameNumber : scene.start);
  }

  goTo(number) {
    const { scene } = this;
    this.frameNumber = Math.max(0, Math.min(number, scene.frames.length - 1));
    this.frame = scene.frames[this.frameNumber];
    const before = this.panels;
    this.panels = new Map();
    for (const [id, drawing, x, y] of this.frame.places) {
      const key = `${id} ${drawing}`;
      const panel = before.get(key) ?? new PanelView(scene, id, scene.drawings[drawing], this.svg);
      before.delete(key);
      panel.moveTo(x, y);
      this.panels.set(key, panel);
    }
    for (const gone of before.values()) gone.node.remove();
    this.node.dataset.frame = this.frameNumber;
    this.svg.ariaLabel = `${scene.title}. ${this.frame.caption}`;
    this.stepper.show(this.frameNumber, scene.frames.length);
    this.pointed = this.pinned = null;
    this.relight();
  }

  targetOf(event) {
    const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(this.svg.getScreenCTM().inverse());
    for (const panel of this.panels.values()) {
      const cell = panel.cellAt(x, y);
      if (cell >= 0) return { panel: panel.id, cell };
    }
    return null;
  }

  // Where a cell's middle is on the screen: the inverse of targetOf.
  screenPoint(id, cell) {
    const panel = [...this.panels.values()].find((each) => each.id === id);
    const [x, y] = cellCorner(panel.grid, cell).map((start, axis) => start + panel.grid.cell[axis] / 2);
    return new DOMPoint(panel.x + x, panel.y + y).matrixTransform(this.svg.getScreenCTM()).toJSON();
  }

  canClick(target) {
    return Boolean(target && this.onClick && this.scene.clickable.includes(target.panel));
  }

  point(target) {
    if (!this.scene || JSON.stringify(target) === JSON.stringify(this.pointed)) return;
    this.pointed = target;
    this.svg.style.cursor = this.canClick(target) ? "pointer" : "";
    this.relight();
  }

  // A click that Python does not want keeps the cell lit, which is how a touch screen points.
  click(target) {
    if (this.canClick(target)) return this.onClick(target);
    this.pinned = JSON.stringify(target) === JSON.stringify(this.pinned) ? null : target;
    this.relight();
  }

  press(event) {
    if (!this.scene) return;
    const here = this.frameNumber;
    const wanted = { ArrowLeft: here - 1, ArrowRight: here + 1, Home: 0, End: Infinity }[event.key];
    if (wanted === undefined) return;
    event.preventDefault();
    event.stopPropagation();
    this.goTo(wanted);
  }

  relight() {
    const target = this.pointed ?? this.pinned;
    const matches = (link) => link.when[target.panel]?.includes(target.cell);
    const links = target ? this.scene.links[this.frame.links].filter(matches) : [];
    const sets = links.length ? links.map((link) => link.lit ?? link.when) : [this.frame.lit];
    const note = links.find((link) => link.note.length)?.note.map((row) => this.scene.noteRows[row]);
    const holder = this.frame.places.some(([id]) => id === "notes") ? "notes" : "caption";
    for (const panel of this.panels.values()) {
      const cells = new Set(sets.flatMap((set) => set[panel.id] ?? []));
      if (links.length && panel.id === target.panel) cells.add(target.cell);
      panel.light(cells);
      panel.write(panel.id === holder ? note : null);
    }
  }
}

function attach(parent, onClick) {
  const view = new SceneView(parent, onClick);
  view.node.sceneView = view;
  return view;
}

// A picture with no kernel behind it. Until this runs, and where it may not, its <img> shows.
export function defineStill(tag) {
  if (customElements.get(tag)) return;
  customElements.define(tag, class extends HTMLElement {
    connectedCallback() {
      const observer = new IntersectionObserver((entries) => {
        const source = this.querySelector("script");
        if (!entries.some((entry) => entry.isIntersecting) || !source) return;
        observer.disconnect();
        this.replaceChildren();
        attach(this, null).show(JSON.parse(source.textContent));
      }, { rootMargin: "100%" });
      observer.observe(this);
    }
  });
}

export default {
  render({ model, el }) {
    el.dataset.kbLive = model.get("picture_id");
    const view = attach(el, (target) => model.send(target));
    const showScene = () => view.show(JSON.parse(model.get("scene")));
    const showBusy = () => view.node.setAttribute("aria-busy", model.get("busy"));
    model.on("change:scene", showScene);
    model.on("change:busy", showBusy);
    showScene();
    showBusy();
    return () => view.stepper.play(false);
  },
};
