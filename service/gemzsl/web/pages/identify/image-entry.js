/** @file The state of one image on the Identify page. */

import { formatProbability } from "../../common/text.js";

/**
 * An image file and its classification state.
 *
 * @property {?object} preview The result of `loadPreview`, and `previewPromise` its promise.
 * @property {?number[]} size `[width, height]` in pixels, from the last successful request.
 * @property {?object} result The `/classify` response. After a failure, `error` is set instead.
 * @property {boolean} hasExplanation Whether `result` has explanations and an `image_id`.
 * @property {?string} previousLabel The top label before reclassification, if it changed.
 * @property {?AbortController} controller Set while a request is in flight.
 */
export class ImageEntry {
  /** The crop box `[x0, y0, x1, y1]` as fractions of the image size, or null. */
  box = null;
  /** Whether a new `/classify` request must be sent. */
  isStale = true;

  constructor(file, name = file.name) {
    this.file = file;
    this.name = name;
  }

  get isPending() {
    return this.isStale || Boolean(this.controller);
  }

  /** `box` in pixels, or undefined. */
  get pixelBox() {
    return this.box?.map((coordinate, index) => Math.round(coordinate * this.size[index % 2]));
  }
}

export const getTopLabel = (result) =>
  result.unknown ? "None of these" : result.predictions[0].name;

export const formatConfidence = (result) =>
  result.unknown ? "" : formatProbability(result.predictions[0].probability);
