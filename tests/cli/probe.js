// Uses a page as a reader would, and leaves what it saw in the document for `html.rs`.
// That collects `errors`, and the `paints` that wait for a frame, from before the page starts.

/** @type {() => string[]} */
function pointEverywhere() {
  const tips = new Set();
  for (const canvas of document.querySelectorAll("canvas")) {
    const { left, right, top, bottom } = canvas.getBoundingClientRect();
    for (let clientY = top + 2; clientY < Math.min(bottom, top + 200); clientY += 5) {
      for (let clientX = left; clientX < right; clientX += 7) {
        canvas.dispatchEvent(new PointerEvent("pointermove", { clientX, clientY }));
        document.querySelectorAll(".tip").forEach((tip) => tips.add(tip.textContent));
      }
    }
    canvas.dispatchEvent(new PointerEvent("pointerleave"));
  }
  return [...tips];
}

function zoomIn() {
  const pictures = () => Array.from(document.querySelectorAll("canvas"), (it) => it.toDataURL()).join();
  const [before, fillRect] = [pictures(), CanvasRenderingContext2D.prototype.fillRect];
  let rectangles = 0;
  /** @param {[number, number, number, number]} place */
  CanvasRenderingContext2D.prototype.fillRect = function (...place) {
    rectangles++;
    fillRect.apply(this, place);
  };
  Array.from(document.querySelectorAll("button")).filter((it) => it.textContent === "Zoom in").forEach((it) => it.click());
  /** @type {(() => void)[]} */
  const paints = Reflect.get(window, "paints");
  paints.forEach((paint) => paint());
  return { rectangles, zoom_redraws: pictures() !== before };
}

/** Those with the colour of a missed deadline. */
function redPixels() {
  const counts = Array.from(document.querySelectorAll("canvas"), (canvas) => {
    const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
    const pixels = canvas.height > 0 ? pen.getImageData(0, 0, canvas.width, canvas.height).data : [];
    return pixels.filter((red, i) => i % 4 === 0 && red === 0xb3 && pixels[i + 1] === 0x26).length;
  });
  return counts.reduce((a, b) => a + b, 0);
}

const seen = {
  red_pixels: redPixels(),
  paragraphs: Array.from(document.querySelectorAll("p"), (it) => it.textContent),
  tips: pointEverywhere(),
  ...zoomIn(),
  cells: Array.from(document.querySelectorAll("td"), (it) => it.textContent),
  dots: document.querySelectorAll("circle").length,
  loaded: document.querySelectorAll("[src], link[href]").length,
  links: Array.from(document.querySelectorAll("a"), (it) => it.getAttribute("href")),
  errors: Reflect.get(window, "errors"),
};
const text = `(${JSON.stringify(seen)})`.replace(/</g, "\\u003c");
document.body.append(Object.assign(document.createElement("script"), { id: "seen", text }));
