"""The 14 segmentation networks of UAE-RS. Each takes normalised input; `Segmenter` gives it any size."""
