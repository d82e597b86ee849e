"""What the families of metrics share: views of a sample, and the terms behind them."""
