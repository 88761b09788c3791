/* A stage that is an ONNX model. ONNX Runtime runs it on the CPU. */
#ifndef EJ_BUNDLE_MODEL_H
#define EJ_BUNDLE_MODEL_H

#include "bundle/description.h"
#include "runtime/machine.h"

typedef struct ej_model ej_model;

/* Opens ONNX Runtime, which is never closed, and checks the model against `ports`: the stage's own,
 * which it borrows for as long as it lasts. Destroy it after a failure too. */
ej_status ej_model_create(const ej_stage_description *stage, const ej_port_description *described,
                          const ej_port *ports, const ej_pipeline_options *options,
                          ej_model **created, ej_diag *diag);
void ej_model_destroy(ej_model *model);

/* Works in the ports' memory, wherever that is now; for a GPU's, in copies on the host. */
ej_status ej_model_run(ej_model *model, const ej_machine *machine, ej_diag *diag);

#endif
