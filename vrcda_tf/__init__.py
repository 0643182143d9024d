"""Image captioning with VRCDA, ON-LSTM and Up-Down decoders."""
