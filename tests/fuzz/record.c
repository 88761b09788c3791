/* The Python front end's record of what a kernel read. */
#include "python-bindings/native/record/record.h"

#include "tests/fuzz/fuzz.h"

enum { ARGUMENTS = 8 };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (!Py_IsInitialized()) Py_InitializeEx(0);
    ej_record records[2] = {0};
    if (ej_record_read((ej_span){data, size}, ARGUMENTS, &records[0])) {
        ej_bytes written = {0};
        ej_record_write(&records[0], &written);
        fuzz_require(ej_record_read(ej_bytes_span(&written), ARGUMENTS, &records[1]),
                     "it is not read back");
        ej_bytes_fini(&written);
    }
    fuzz_require(!PyErr_Occurred(), "an exception is left set");
    for (size_t i = 0; i < EJ_COUNT_OF(records); i++) ej_record_fini(&records[i]);
    return 0;
}
