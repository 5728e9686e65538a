"""`DataSet.predict`: a model's output for each record, by uid."""
