/** @file Rendering of a grayscale mask with the heatmap colormap. */

const LEVEL_COUNT = 256;
const COLOR_STOPS = [
  [0, "#00001499"],
  [0.1, "#3c0a6ea6"],
  [0.32, "#c8285abf"],
  [0.63, "#fa8c14d9"],
  [1, "#fff578e6"],
];

/** Return a lookup table from gray level to packed RGBA color. */
function createColormap() {
  const context = new OffscreenCanvas(LEVEL_COUNT, 1).getContext("2d");
  context.fillStyle = context.createLinearGradient(0, 0, LEVEL_COUNT, 0);
  for (const [offset, color] of COLOR_STOPS) context.fillStyle.addColorStop(offset, color);
  context.fillRect(0, 0, LEVEL_COUNT, 1);
  return new Uint32Array(context.getImageData(0, 0, LEVEL_COUNT, 1).data.buffer);
}

/** Resize `canvas` to the grayscale bitmap `mask`, and draw the mask on it in color. */
export function drawMask(canvas, mask) {
  const { width, height } = mask;
  Object.assign(canvas, { width, height });
  const context = canvas.getContext("2d", { willReadFrequently: true });
  context.drawImage(mask, 0, 0);
  const imageData = context.getImageData(0, 0, width, height);
  const [colormap, pixels] = [createColormap(), new Uint32Array(imageData.data.buffer)];
  for (const index of pixels.keys()) pixels[index] = colormap[imageData.data[4 * index]];
  context.putImageData(imageData, 0, 0);
}
