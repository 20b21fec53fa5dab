// A run's screen, with its marks. All screens zoom and pan together: `zoom` is a percentage of the frame's own
// size, and `at` is the pixel in the middle. Without `at`, each screen follows its action.
const MAX_ZOOM = 800, MAX_FIT = 3, RING_PIXELS = 18, DRAG_PIXELS = 4;
const resizing = new ResizeObserver(() => layOutScreens());

function shape(name, attributes) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [key, value] of Object.entries(attributes)) made.setAttribute(key, value);
  return made;
}

const zoomAsked = () => (Number(place.zoom) > 0 ? Math.min(Number(place.zoom), MAX_ZOOM) / 100 : null);
const layOutScreens = () => place?.run && columns.forEach((column) => column.screen.layOut());

function setZoom(zoom, centre, continuous) {
  change({ zoom: zoom && Math.round(100 * zoom), at: zoom && centre?.map(Math.round).join(",") }, continuous);
  drawToolbar();
  layOutScreens();
}

class Screen {
  node = make("div", "stage");
  pointers = new Map();

  constructor() {
    resizing.observe(this.node);
    this.node.onpointerdown = (event) => this.press(event);
    this.node.onpointermove = (event) => this.drag(event);
    this.node.onpointerup = this.node.onpointercancel = (event) => this.release(event);
    this.node.addEventListener("wheel", (event) => {
      if (!this.frame || !(event.ctrlKey || event.metaKey)) return;  // a touchpad's pinch comes with Ctrl
      event.preventDefault();
      this.zoomBy(Math.exp(-within(event.deltaY, -30, 30) / 100), event, true);
    }, { passive: false });
  }

  // The picture and its marks change together, once the picture is ready, so that no ring is on the wrong screen.
  async show(frame, absence, points, boxes) {
    const mine = (this.wanted = Symbol()), url = frame && pictureUrl(frame.url);
    const image = url && (this.frame?.url === frame.url ? this.image : make("img", { src: url, alt: "Screenshot", draggable: false }));
    await image?.decode().catch(() => {});
    if (mine !== this.wanted) return;
    if (!image?.naturalWidth) {
      this.frame = null;
      return this.node.replaceChildren(make("p", "", !frame ? absence : url ? "The frame cannot be read." : LEFT_OUT));
    }
    const { width, height } = frame, svg = shape("svg", { viewBox: `0 0 ${width} ${height}`, "aria-hidden": true });
    // A point outside the screen shows on its edge.
    const spots = points.map(([x, y]) => [within(x, 0, width), within(y, 0, height)]);
    svg.append(
      ...boxes.map(([x, y, across, down]) => shape("rect", { x: x - 3, y: y - 3, width: across + 6, height: down + 6 })),
      shape("polyline", { points: spots.join(" ") }),
      ...spots.map(([cx, cy]) => shape("circle", { cx, cy })),
    );
    const box = boxes[0] && [boxes[0][0] + boxes[0][2] / 2, boxes[0][1] + boxes[0][3] / 2];
    Object.assign(this, { frame, image, canvas: make("div", "canvas", image, svg), interest: spots[0] ?? box ?? [width / 2, height / 2] });
    this.node.style.aspectRatio = `${width} / ${height}`;
    this.node.replaceChildren(this.canvas);
    if (image.naturalWidth < width) this.node.append(make("small", "", "Reduced to keep this file small"));
    this.layOut();
  }

  layOut() {
    if (!this.frame || !place?.run) return;
    const { width, height } = this.frame, room = [this.node.clientWidth, this.node.clientHeight];
    this.fit = Math.min(room[0] / width, room[1] / height, MAX_FIT);
    const scale = (this.scale = zoomAsked() ?? this.fit), asked = String(place.at).split(",").map(Number);
    const wanted = asked.length === 2 && asked.every(Number.isFinite) ? asked : this.interest;
    this.centre = [width, height].map((size, axis) => {
      const half = Math.min(room[axis] / scale, size) / 2;
      return within(wanted[axis], half, size - half);
    });
    const [left, top] = this.centre.map((middle, axis) => `${Math.round(room[axis] / 2 - middle * scale)}px`);
    Object.assign(this.canvas.style, { left, top, width: `${width * scale}px`, height: `${height * scale}px` });
    this.image.style.imageRendering = scale >= 2 ? "pixelated" : "";
    for (const ring of this.canvas.querySelectorAll("circle")) ring.setAttribute("r", within(RING_PIXELS * scale, 7, RING_PIXELS) / (scale || 1));
  }

  offsetOf({ clientX, clientY }) {
    const box = this.node.getBoundingClientRect();
    return [clientX - box.x - box.width / 2, clientY - box.y - box.height / 2];
  }

  // The pixel under `pointer` stays where it is.
  zoomBy(factor, pointer, continuous) {
    const scale = Math.min(this.scale * factor, MAX_ZOOM / 100), offset = pointer && this.offsetOf(pointer);
    const centre = offset ? this.centre.map((at, axis) => at + offset[axis] * (1 / this.scale - 1 / scale)) : place.at && this.centre;
    setZoom(scale > this.fit * 1.01 ? scale : null, centre || null, continuous);
  }

  toggleZoom(pointer) {
    const centre = pointer && this.centre.map((at, axis) => at + this.offsetOf(pointer)[axis] / this.scale);
    setZoom(zoomAsked() ? null : this.fit < 0.9 ? 1 : Math.ceil(1.5 * this.fit), centre);
  }

  panBy(across, down, continuous) {
    if (zoomAsked()) setZoom(this.scale, [this.centre[0] + across / this.scale, this.centre[1] + down / this.scale], continuous);
  }

  press(event) {
    if (!this.frame || event.button) return;
    this.node.setPointerCapture(event.pointerId);
    this.dragged = this.pointers.size > 0;
    this.pointers.set(event.pointerId, event);
  }

  drag(event) {
    const last = this.pointers.get(event.pointerId);
    const distance = (a, b) => Math.hypot(a.clientX - b.clientX, a.clientY - b.clientY);
    if (!last || distance(last, event) < (this.dragged ? Math.max(1, this.scale) : DRAG_PIXELS)) return;
    const other = [...this.pointers.values()].find((each) => each !== last);
    this.dragged = true;
    this.pointers.set(event.pointerId, event);
    if (other) this.zoomBy(distance(event, other) / Math.max(1, distance(last, other)), other, true);
    else this.panBy(last.clientX - event.clientX, last.clientY - event.clientY, true);
  }

  release(event) {
    if (!this.pointers.delete(event.pointerId)) return;
    if (this.dragged) writeAddress();
    else if (event.type === "pointerup") this.toggleZoom(event);
  }
}
