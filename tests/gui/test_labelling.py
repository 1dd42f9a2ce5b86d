from stainshift.gui.handover import open_widget
from stainshift.models.catalogue import find_classifier
from stainshift.samples.cohort import sample_slide


def test_chosen_patches_are_labelled_and_adapted_with(viewer, qtbot, finish):
    adapt = open_widget(viewer, "Adapt")
    adapt.target.choose(sample_slide("lab-b"))
    adapt.models.choose("demo")
    finish(adapt.models.tasks)
    adapt.form.controls["method"].value = "batch-norm"
    panel = adapt.labelling
    assert panel.label_button.text() == "Label 50 chosen patches" and panel.adapt_button.isHidden()
    panel.label("Simulated")
    finish(panel.tasks)
    for case in range(6):
        panel.rating.choose(case % 2)
    panel.rating.close()
    assert "6 of 50 patches labelled" in panel.note.text()

    qtbot.addWidget(again := type(adapt)(viewer))
    again.target.choose(sample_slide("lab-b"))
    again.models.choose("demo")
    finish(again.models.tasks)
    assert again.labelling.label_button.text() == "Go on labelling"

    panel.adapt_button.click()
    assert panel.isHidden() and "--labels" in adapt.jobs.command.text()
    qtbot.waitUntil(lambda: not adapt.jobs.record.is_active, timeout=240_000)
    assert "6 labelled patches" in adapt.outcome.details.text(), adapt.jobs.note.text()
    assert len(find_classifier(adapt.outcome.adapted)[1].context.labelled.studies) == 1
    assert "demo-labelled" in panel.note.text() and panel.adapt_button.isHidden()
