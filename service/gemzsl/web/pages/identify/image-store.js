/** @file The images on the Identify page, and the queue that classifies them. */

import * as api from "../../api/endpoints.js";
import { getTopLabel } from "./image-entry.js";
import { loadPreview, releasePreview } from "./preview.js";

const MAX_CONCURRENT_REQUESTS = 3;

class ImageStore extends EventTarget {
  /** @type {ImageEntry[]} */
  images = [];
  /** @type {?ImageEntry} */
  selected = null;
  #candidateQuery = {};
  #activeRequestCount = 0;

  /** Call `listener` now and after every change to the store or to one of its images. */
  subscribe(listener) {
    this.addEventListener("change", listener);
    listener();
  }

  addImages(images) {
    this.images.push(...images);
    this.selectImage(images[0] ?? this.selected);
  }

  removeImages(images) {
    const selectedIndex = this.images.indexOf(this.selected);
    this.images = this.images.filter((image) => !images.includes(image));
    for (const image of images) {
      image.controller?.abort();
      image.previewPromise?.then(releasePreview);
    }
    this.selectImage(this.images[selectedIndex] ?? this.images.at(-1) ?? null);
  }

  selectImage(image) {
    this.selected = image;
    this.#processQueue();
  }

  /** Set the crop box of the selected image, and reclassify it. */
  setBox(box) {
    this.selected.box = box;
    this.reclassifyImages([this.selected]);
  }

  /** Set the `/classify` parameters that restrict the classes, and reclassify every image. */
  setCandidateQuery(query) {
    this.#candidateQuery = query;
    this.reclassifyImages(this.images);
  }

  reclassifyImages(images) {
    for (const image of images) {
      image.controller?.abort();
      image.isStale = true;
      image.previousLabel = null;
    }
    this.#processQueue();
  }

  #needsRequest(image) {
    const needsExplanation = image === this.selected && image.result && !image.hasExplanation;
    return !image.controller && (image.isStale || needsExplanation);
  }

  /** Start requests up to the concurrency limit, the selected image first, and notify listeners. */
  #processQueue() {
    while (this.#activeRequestCount < MAX_CONCURRENT_REQUESTS) {
      const next = [this.selected, ...this.images].find(
        (image) => image && this.#needsRequest(image),
      );
      if (!next) break;
      this.#classifyImage(next);
    }
    this.dispatchEvent(new Event("change"));
  }

  async #classifyImage(image) {
    // Only the selected image is explained, and cached on the server for heatmap requests.
    const explain = image === this.selected;
    const { signal } = (image.controller = new AbortController());
    image.isStale = false;
    this.#activeRequestCount++;
    try {
      image.preview ??= await (image.previewPromise = loadPreview(image.file));
      this.dispatchEvent(new Event("change"));
      const query = { ...this.#candidateQuery, box: image.pixelBox, explain, keep: explain };
      const result = await api.classifyImage(image.file, query, signal);
      signal.throwIfAborted();
      const previousLabel = image.result && getTopLabel(image.result);
      if (previousLabel && previousLabel !== getTopLabel(result))
        image.previousLabel = previousLabel;
      const size = [result.width, result.height];
      Object.assign(image, { result, size, error: null, hasExplanation: explain });
    } catch (error) {
      if (!signal.aborted) Object.assign(image, { result: null, error });
    }
    image.controller = null;
    this.#activeRequestCount--;
    this.#processQueue();
  }
}

export const imageStore = new ImageStore();
