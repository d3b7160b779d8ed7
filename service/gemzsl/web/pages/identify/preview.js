/** @file Displayable previews and thumbnails of image files. */

import * as api from "../../api/endpoints.js";

const THUMBNAIL_SIZE = 280;

/**
 * Load the preview of `file`.
 *
 * Browsers apply a JPEG's EXIF orientation as the server does. The server converts all other
 * formats, some of which browsers cannot decode, so that box coordinates agree on both sides.
 *
 * @returns {Promise<?{url: string, thumbnailUrl: string, aspectRatio: number}>} Null on failure.
 *   The classification request then reports the error.
 */
export function loadPreview(file) {
  const convertOnServer = async () => createPreview(await api.convertToPreview(file));
  const isJpeg = file.type === "image/jpeg";
  const preview = isJpeg ? createPreview(file).catch(convertOnServer) : convertOnServer();
  return preview.catch(() => null);
}

export function releasePreview(preview) {
  if (preview) [preview.url, preview.thumbnailUrl].forEach((url) => URL.revokeObjectURL(url));
}

async function createPreview(blob) {
  const bitmap = await createImageBitmap(blob);
  const aspectRatio = bitmap.width / bitmap.height;
  const width = Math.ceil(Math.min(aspectRatio, 1) * THUMBNAIL_SIZE);
  const height = Math.ceil(Math.min(1 / aspectRatio, 1) * THUMBNAIL_SIZE);
  const context = new OffscreenCanvas(width, height).getContext("2d");
  context.imageSmoothingQuality = "high";
  context.drawImage(bitmap, 0, 0, width, height);
  bitmap.close();
  const thumbnailUrl = URL.createObjectURL(
    await context.canvas.convertToBlob({ type: "image/jpeg" }),
  );
  return { url: URL.createObjectURL(blob), thumbnailUrl, aspectRatio };
}
