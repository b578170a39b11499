# Counts the words in lines of text.
apiVersion: weir.dev/v1alpha1
kind: StreamApp
metadata: {name: word-count}
spec:
  pipelines:
    - name: words
      from: {topic: lines}
      steps:
        - filter: value != null
        - flatMap:
            items: regex.extractAll(value.lower(), r"\w+")
            key: item
        # The key has changed, so the words pass through a repartition topic first.
        - count: {store: words}
      to: {topic: word-counts, create: {}}
