// Answers photos in the browser, with the model.onnx and classes.json beside this file. No photo leaves the device.
//
//   import { Classifier } from "./classifier.js";
//
//   const classifier = await Classifier.load();
//   const { label, labels, probabilities, unknown } = await classifier.predict(file);

// To serve the runtime yourself, copy this file and ort-wasm-simd-threaded.wasm from the npm package, and point here.
const RUNTIME = "https://cdn.jsdelivr.net/npm/onnxruntime-web@1.31.1/dist/ort.wasm.bundle.min.mjs";
// Safari on a phone refuses a larger canvas.
const MAX_PIXELS = 4096 * 4096;

export class Classifier {
  #ort;
  #session;
  #thresholds;
  #lastRun = Promise.resolve();

  /**
   * @param {object} [options]
   * @param {string | URL} [options.folder] Where model.onnx and classes.json are. It ends in a slash.
   * @param {object} [options.ort] onnxruntime-web, if your bundler has imported it.
   * @param {(bytes: number) => void} [options.onProgress] Is told how much of the model has arrived.
   */
  static async load({ folder = new URL(".", import.meta.url), ort, onProgress } = {}) {
    const base = new URL(folder, location.href);
    const [runtime, facts, model] = await Promise.all([
      ort ?? import(RUNTIME),
      download(new URL("classes.json", base)).then((response) => response.json()),
      download(new URL("model.onnx", base), onProgress).then((response) => response.arrayBuffer()),
    ]);
    return new Classifier(runtime, await runtime.InferenceSession.create(model), facts);
  }

  constructor(ort, session, facts) {
    this.#ort = ort;
    this.#session = session;
    this.#thresholds = facts.thresholds;
    this.classes = facts.classes;
    this.multiLabel = facts.multi_label;
  }

  /**
   * The likeliest labels, best first; where a photo may have several, all that pass their thresholds.
   * `unknown` says that the photo is probably none of the classes. `all` has a probability for each of `classes`.
   *
   * @param {ImageBitmapSource} photo A File or Blob, or an img, canvas or video element.
   * @param {number} [top] The most labels to give: by default three, or with several labels a photo all that apply.
   * @returns {Promise<{label: string, labels: string[], probabilities: number[], unknown: boolean, all: number[]}>}
   */
  async predict(photo, top = this.multiLabel ? Infinity : 3) {
    const { pixels, width, height } = await readPhoto(photo);
    const outputs = await this.#run(new this.#ort.Tensor("uint8", pixels, [1, height, width, 3]));
    const all = Array.from(outputs.probabilities.data);
    const merit = (i) => (this.multiLabel ? all[i] : all[i] / this.#thresholds[i]);
    const best = [...all.keys()]
      .filter((i) => !this.multiLabel || outputs.labels.data[i])
      .sort((a, b) => merit(b) - merit(a))
      .slice(0, top);
    const labels = best.map((i) => this.classes[i]);
    const unknown = Boolean(outputs.unknown.data[0]);
    return { label: labels[0] ?? "", labels, probabilities: best.map((i) => all[i]), unknown, all };
  }

  /** A session takes one photo at a time. */
  #run(image) {
    const run = this.#lastRun.then(() => this.#session.run({ image }));
    this.#lastRun = run.catch(() => {});
    return run;
  }
}

/** Upright sRGB pixels on white, as in training. The model does the resizing. */
async function readPhoto(photo) {
  const bitmap = await createImageBitmap(photo).catch((cause) => {
    throw new Error("This browser cannot read that file as a photo. Try a JPEG, PNG or WebP.", { cause });
  });
  const scale = Math.min(1, Math.sqrt(MAX_PIXELS / (bitmap.width * bitmap.height)));
  const [width, height] = [bitmap.width, bitmap.height].map((side) => Math.max(1, Math.floor(side * scale)));
  const context = new OffscreenCanvas(width, height).getContext("2d", { willReadFrequently: true });
  context.fillStyle = "white";
  context.fillRect(0, 0, width, height);
  context.imageSmoothingQuality = "high";
  context.drawImage(bitmap, 0, 0, width, height);
  bitmap.close();
  const rgba = context.getImageData(0, 0, width, height).data;
  const pixels = new Uint8Array(width * height * 3);
  for (let from = 0, to = 0; to < pixels.length; from += 4, to += 3) {
    pixels[to] = rgba[from];
    pixels[to + 1] = rgba[from + 1];
    pixels[to + 2] = rgba[from + 2];
  }
  return { pixels, width, height };
}

async function download(url, onProgress) {
  // The browser asks whether its copy is current: an old model must never meet new class names.
  const response = await fetch(url, { cache: "no-cache" });
  if (!response.ok) throw new Error(`${url} could not be fetched: the server answered ${response.status}.`);
  let bytes = 0;
  const counter = new TransformStream({
    transform(chunk, stream) {
      onProgress?.((bytes += chunk.length));
      stream.enqueue(chunk);
    },
  });
  return new Response(response.body.pipeThrough(counter));
}
