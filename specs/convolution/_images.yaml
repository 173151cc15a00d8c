format: 1
types:
  T: floating
inputs:
  x: {dtype: T, shape: [batch, channels, image...], doc: "The images, with one to three spatial axes."}
errors:
  spatial-axes:
    require: 1 <= len(image) <= 3
    raise: ShapeError
    message: "x must have a batch axis, a channel axis and one to three spatial axes, but has shape {shape(x)}"
  has-image:
    require: all([n >= 1 for n in image])
    raise: ShapeError
    message: "the spatial axes {image} of x must not be empty"
