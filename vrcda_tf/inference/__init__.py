"""From a run or an export to captions: the predictor, `Model`, `Caption` and loading."""
