import mlmodelscope

with mlmodelscope.load("resnet-50") as model:
    guesses: list[mlmodelscope.Classification] = model.predict("examples/cat.jpg")
for guess in guesses:
    print(f"{guess['probability']:.3f} {guess['label']}")
