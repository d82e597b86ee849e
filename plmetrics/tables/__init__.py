"""The tables behind `df.eval`: their catalogue, and the modules that plan them."""
