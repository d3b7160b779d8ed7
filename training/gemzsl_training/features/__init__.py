"""Feature extraction with a frozen backbone, gaze training, and word vectors."""
