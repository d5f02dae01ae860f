"""One module for each chapter, or part of one. Every `Exercise` in them joins the book."""
