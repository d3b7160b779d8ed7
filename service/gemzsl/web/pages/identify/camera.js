/** @file Image capture with a phone's camera app or, on other devices, a webcam. */

import { h, render } from "../../common/dom.js";
import { chooseFiles } from "../../common/files.js";
import { openDialog } from "../../components/dialog.js";
import { createErrorMessage } from "../../components/elements.js";

const IDEAL_VIDEO_WIDTH = 1920;
const JPEG_QUALITY = 0.95;

/** Resolve to an array of one file, or to an empty array if the user cancels. */
export async function captureImage() {
  if ("capture" in HTMLInputElement.prototype || !navigator.mediaDevices) {
    return chooseFiles({ accept: "image/*", capture: "environment" });
  }
  const video = h("video", { class: "camera-preview", autoplay: true, playsinline: true });
  const files = [];
  const dialog = openDialog({
    title: "Take a photo",
    size: "medium",
    body: video,
    submitLabel: "Use this picture",
    onSubmit: async () => files.push(await captureFrame(video)),
  });
  try {
    const constraints = { video: { width: { ideal: IDEAL_VIDEO_WIDTH } } };
    const stream = await navigator.mediaDevices.getUserMedia(constraints);
    video.srcObject = stream;
    dialog.closed.then(() => stream.getTracks().forEach((track) => track.stop()));
  } catch {
    const message = "No camera can be used. Connect one, and allow this page to use it.";
    render(dialog.errorContainer, createErrorMessage(message));
  }
  await dialog.closed;
  return files;
}

async function captureFrame(video) {
  if (!video.videoWidth) throw new Error("The camera shows no picture yet.");
  const canvas = new OffscreenCanvas(video.videoWidth, video.videoHeight);
  canvas.getContext("2d").drawImage(video, 0, 0);
  const blob = await canvas.convertToBlob({ type: "image/jpeg", quality: JPEG_QUALITY });
  const time = new Date().toLocaleTimeString("en-GB").replaceAll(":", "-");
  return new File([blob], `camera ${time}.jpg`, { type: blob.type });
}
