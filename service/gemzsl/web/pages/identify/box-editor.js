/** @file Crop box editing by mouse, touch or keyboard. Coordinates are fractions of the image. */

import { $ } from "../../common/dom.js";
import { imageStore } from "./image-store.js";

const MIN_BOX_SIZE = 0.02;
const KEYBOARD_STEP = 0.02;
const DEFAULT_BOX = [0.25, 0.25, 0.75, 0.75];
const DIRECTIONS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

const clamp = (value, min, max) => Math.max(min, Math.min(value, max));

const frame = $("image-frame");
let dragStart = null;
/** The box being edited. It is committed when the pointer or key is released. */
let pendingBox = null;

function renderBox() {
  const image = imageStore.selected;
  const box = pendingBox ?? image?.box;
  $("draw-box").disabled = !image?.size;
  $("clear-box").hidden = !image?.box;
  $("box").hidden = !box;
  if (!box) return;
  const [x0, y0, x1, y1] = box;
  $("box").style.inset = [y0, 1 - x1, 1 - y1, x0].map((inset) => `${100 * inset}%`).join(" ");
}

/** In drawing mode, a touch drag draws a box instead of scrolling the page. */
function setDrawingMode(isEnabled) {
  $("draw-box").ariaPressed = isEnabled;
  frame.classList.toggle("drawing", isEnabled);
}

function getPointerPosition(event) {
  const { x, y, width, height } = frame.getBoundingClientRect();
  return [clamp((event.clientX - x) / width, 0, 1), clamp((event.clientY - y) / height, 0, 1)];
}

function startDrag(event) {
  const canDraw = event.pointerType === "mouse" || $("draw-box").ariaPressed === "true";
  if (!canDraw || event.button !== 0 || !imageStore.selected.size) return;
  dragStart = getPointerPosition(event);
  frame.setPointerCapture(event.pointerId);
}

function updateDrag(event) {
  if (!dragStart) return;
  const [[startX, startY], [endX, endY]] = [dragStart, getPointerPosition(event)];
  const [x0, x1] = [Math.min(startX, endX), Math.max(startX, endX)];
  const [y0, y1] = [Math.min(startY, endY), Math.max(startY, endY)];
  pendingBox = Math.min(x1 - x0, y1 - y0) >= MIN_BOX_SIZE ? [x0, y0, x1, y1] : null;
  renderBox();
}

function commitBox() {
  const box = pendingBox;
  dragStart = pendingBox = null;
  if (!box) return;
  setDrawingMode(false);
  imageStore.setBox(box);
}

/** Move the box with the arrow keys, resize it with Shift, or remove it with Delete. */
function handleKeyDown(event) {
  if (event.key === "Delete" || event.key === "Backspace") return clearBox();
  if (!(event.key in DIRECTIONS)) return;
  event.preventDefault();
  pendingBox = [...(pendingBox ?? imageStore.selected.box)];
  for (const [axis, direction] of DIRECTIONS[event.key].entries()) {
    const [start, end] = [pendingBox[axis], pendingBox[axis + 2]];
    const minStep = event.shiftKey ? start + MIN_BOX_SIZE - end : -start;
    const step = clamp(direction * KEYBOARD_STEP, minStep, 1 - end);
    pendingBox[axis + 2] += step;
    if (!event.shiftKey) pendingBox[axis] += step;
  }
  renderBox();
}

function clearBox() {
  imageStore.setBox(null);
  $("draw-box").focus();
}

export function initBoxEditor() {
  imageStore.subscribe(renderBox);
  frame.onpointerdown = startDrag;
  frame.onpointermove = updateDrag;
  frame.onlostpointercapture = commitBox;
  Object.assign($("box"), { onkeydown: handleKeyDown, onkeyup: commitBox });
  $("clear-box").onclick = clearBox;
  $("draw-box").onclick = (event) => {
    const isKeyboardClick = event.detail === 0;
    setDrawingMode(!isKeyboardClick && $("draw-box").ariaPressed !== "true");
    if (!isKeyboardClick) return;
    if (!imageStore.selected.box) imageStore.setBox(DEFAULT_BOX);
    $("box").focus();
  };
}
