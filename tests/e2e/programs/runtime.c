/* Makes NVIDIA's runtime library load the driver. The simulated one takes it no further than that.
 */
#include <stdio.h>

int cudaDriverGetVersion(int *version);

int main(void)
{
    int version = 0;
    cudaDriverGetVersion(&version);
    printf("%d\n", version);
    return 0;
}
