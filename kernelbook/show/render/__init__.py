"""Drawing a laid-out scene: in the browser, or on paper with matplotlib."""
