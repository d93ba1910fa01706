import pytest

from loaderbench.training.recipes import recipe_for

DIGITS = [str(digit) for digit in range(10)]


@pytest.mark.parametrize("data", ["mnist", "mnist-5k", "/data/cifar/svhn.npz", "unknown.npz"])
def test_what_may_be_digits_is_never_flipped(data):
    assert recipe_for(data, DIGITS).augmentation == "crop"


@pytest.mark.parametrize(
    ("data", "classes"),
    [("cifar10", DIGITS), ("fashion-mnist", DIGITS), ("data/CIFAR100.npz", DIGITS), ("x.npz", ["airplane", "cat"])],
)
def test_objects_and_clothes_are_flipped(data, classes):
    assert recipe_for(data, classes).augmentation == "flip-crop"


def test_choices_win_and_the_default_rate_follows_them():
    assert recipe_for("cifar10", DIGITS, augmentation="none", epochs=None).augmentation == "none"
    assert recipe_for("cifar10", DIGITS, optimizer="adam").learning_rate < recipe_for("cifar10", DIGITS).learning_rate
    assert recipe_for("cifar10", DIGITS, optimizer="adam", learning_rate=0).learning_rate == 0


@pytest.mark.parametrize(("name", "value"), [("epochs", 0), ("batch_size", 1.5), ("learning_rate", "0.1")])
def test_a_bad_value_is_named(name, value):
    with pytest.raises(ValueError, match=f"{name} is"):
        recipe_for("mnist", DIGITS, **{name: value})


def test_labels_that_are_not_classes_are_refused():
    with pytest.raises(ValueError, match="not two or more classes"):
        recipe_for("prices.npz", [])
