"""Joins the readers to the judgement, for every front end."""
