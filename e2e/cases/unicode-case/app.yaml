# The word count of examples/word-count, on letters beyond ASCII.
apiVersion: weir.dev/v1alpha1
kind: StreamApp
metadata: {name: unicode-case}
spec:
  pipelines:
    - name: words
      from: {topic: lines}
      steps:
        - flatMap:
            items: regex.extractAll(value.lower(), r"\w+")
            key: item
        - count: {store: words}
      to: {topic: word-counts}
