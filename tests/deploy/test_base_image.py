"""AWS moves its container's tag, and the same settings keep giving the same image."""

from tests.deploy.account import inventory, outputs

TAG = "server-sagemaker-cpu-v1"


def test_earlier_settings_give_the_earlier_image_also_after_an_upgrade(
    cloud, hub, deploy, deploy_released, destroy, request
):
    before, context = inventory(cloud), hub(b"GGUF weights")
    request.addfinalizer(lambda: cloud.publish_base_image(TAG, "cpu"))

    def served(**settings):
        deploy(**context, **settings)
        shown = outputs(cloud, "DecisionCpu")
        [base] = [uri for key, uri in shown.items() if key.startswith("DecisionBaseCpu")]
        return base.partition("@")[2], shown["Image"]

    first = cloud.publish_base_image(TAG, "first")
    deploy_released(**context)
    try:
        patched = cloud.publish_base_image(TAG, "patched")
        upgraded, refreshed = served(), served(base_image_refresh="2027-01-15")
        assert (upgraded[0], refreshed[0]) == (first, patched)
        cloud.publish_base_image(TAG, "patched again")
        assert served() == upgraded
        assert served(base_image_refresh="2027-01-15") == refreshed
    finally:
        destroy(**context)
    assert inventory(cloud) == before
